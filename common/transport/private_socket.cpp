#include "common/transport/private_socket.h"

#include <pthread.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <mutex>
#include <vector>

#include "common/base/error.h"

namespace dscuda {

// Sockets open and close under the lock, which fork also takes, so the child's list is exact.
struct PrivateSocket::Registry {
  std::mutex mutex;
  std::vector<PrivateSocket*> sockets;
  unsigned fork_depth = 0;

  Registry() {
    pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                   [] {
                     for (PrivateSocket* socket : get().sockets) socket->socket_.reset();
                     ++get().fork_depth;
                     get().mutex.unlock();
                   });
  }

  // Never destroyed: programs call CUDA during exit.
  static Registry& get() {
    static Registry& registry = *new Registry;
    return registry;
  }
};

unsigned PrivateSocket::fork_depth() { return Registry::get().fork_depth; }

PrivateSocket::PrivateSocket(UniqueFd socket) : socket_(std::move(socket)) {
  const std::lock_guard lock(Registry::get().mutex);
  Registry::get().sockets.push_back(this);
}

PrivateSocket::PrivateSocket(int family) {
  const std::lock_guard lock(Registry::get().mutex);
  socket_.reset(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket_) throw Error(ErrorKind::disconnected, std::strerror(errno));
  Registry::get().sockets.push_back(this);
}

PrivateSocket::~PrivateSocket() {
  const std::lock_guard lock(Registry::get().mutex);
  std::erase(Registry::get().sockets, this);
  socket_.reset();
}

}  // namespace dscuda
