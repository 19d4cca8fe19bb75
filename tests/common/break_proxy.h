// A TCP proxy between two loopback ports that breaks its connections as a NAT or a tunnel would.
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <list>
#include <mutex>
#include <random>
#include <stdexcept>
#include <thread>
#include <vector>

#include "common/base/bytes.h"
#include "common/base/unique_fd.h"

namespace dscuda::test {

class BreakProxy {
 public:
  explicit BreakProxy(std::uint16_t target) : target_(target) {
    listen();
    thread_ = std::thread([this] { run(); });
  }

  ~BreakProxy() {
    stopping_ = true;
    thread_.join();
  }

  std::uint16_t port() const { return port_; }
  std::uint64_t relayed_bytes() const { return relayed_bytes_; }
  unsigned breaks() const { return breaks_; }

  // Whatever the proxy holds is lost.
  void reset_all() {
    each([&](Link& link) { end(link, true); });
  }
  void close_all() {
    each([&](Link& link) { end(link, false); });
  }

  // The connections stay open and never carry another byte; nor do those made before `restore`.
  void stall() {
    stalling_ = true;
    each([](Link& link) { link.stalled = true; });
  }

  // As if its process had ended, until `restore`.
  void refuse() {
    const auto lock = interrupt();
    ::shutdown(listener_.get(), SHUT_RDWR);
    refusing_ = true;
    for (Link& link : links_) end(link, false);
  }

  void restore() {
    const auto lock = interrupt();
    stalling_ = false;
    if (std::exchange(refusing_, false)) listen();
  }

  // From now on each connection ends after a random number of bytes, of any magnitude up to `most`.
  void break_at_random(unsigned seed, std::uint64_t most) {
    const auto lock = interrupt();
    random_.seed(seed);
    most_ = most;
    for (Link& link : links_) link.allowance = draw_allowance();
  }

 private:
  struct Link {
    UniqueFd ends[2];
    std::uint64_t allowance = 0;
    bool stalled = false;
    std::vector<char> held[2];  // Read from that end.
  };

  static sockaddr_in loopback(std::uint16_t port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}}; }

  static void enable(int socket, int level, int option) {
    const int on = 1;
    setsockopt(socket, level, option, &on, sizeof on);
  }

  std::unique_lock<std::mutex> interrupt() {
    ++waiting_;
    std::unique_lock lock(mutex_);
    --waiting_;
    return lock;
  }

  template <class Action>
  void each(const Action& action) {
    const auto lock = interrupt();
    for (Link& link : links_) action(link);
  }

  // Binding by number keeps the port while nothing listens on it.
  void listen() {
    sockaddr_in address = loopback(port_);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    for (int round = 0; round < 2; ++round) {
      UniqueFd fresh(::socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
      enable(fresh.get(), SOL_SOCKET, SO_REUSEADDR);
      if (::bind(fresh.get(), generic, size) != 0) throw std::runtime_error("the proxy cannot bind its port");
      getsockname(fresh.get(), generic, &size);
      listener_ = std::move(fresh);
    }
    if (::listen(listener_.get(), SOMAXCONN) != 0) throw std::runtime_error("the proxy cannot listen");
    port_ = ntohs(address.sin_port);
  }

  std::uint64_t draw_allowance() {
    return most_ == 0 ? UINT64_MAX : 1 + (random_() % most_ >> random_() % 16);
  }

  void accept() {
    UniqueFd near(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!near) return;
    UniqueFd far(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const sockaddr_in address = loopback(target_);
    if (::connect(far.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return;
    for (const int end : {near.get(), far.get()}) enable(end, IPPROTO_TCP, TCP_NODELAY);
    links_.push_back({{std::move(near), std::move(far)}, draw_allowance(), stalling_});
  }

  void end(Link& link, bool resets) {
    const linger setting{resets ? 1 : 0, 0};
    for (UniqueFd& end : link.ends) {
      setsockopt(end.get(), SOL_SOCKET, SO_LINGER, &setting, sizeof setting);
      end.reset();
    }
  }

  void advance(Link& link, int from) {
    std::vector<char>& held = link.held[from];
    if (held.empty()) {
      const ssize_t count = ::recv(link.ends[from].get(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
      if (count < 0 && errno == EAGAIN) return;
      if (count <= 0) return end(link, false);
      held.assign(buffer_.begin(), buffer_.begin() + count);
    }
    const ssize_t count =
        ::send(link.ends[1 - from].get(), held.data(), std::min<std::uint64_t>(held.size(), link.allowance),
               MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN) return;
    if (count < 0) return end(link, false);
    held.erase(held.begin(), held.begin() + count);
    relayed_bytes_ += count;
    link.allowance -= count;
    if (link.allowance > 0) return;
    ++breaks_;
    end(link, random_() % 2 == 0);
  }

  void run() {
    while (!stopping_) {
      while (waiting_ > 0) std::this_thread::yield();
      const std::lock_guard lock(mutex_);
      links_.remove_if([](const Link& link) { return !link.ends[0]; });
      std::vector<pollfd> items{{refusing_ ? -1 : listener_.get(), POLLIN, 0}};
      for (const Link& link : links_) {
        for (int from = 0; from < 2 && !link.stalled; ++from) {
          items.push_back(link.held[from].empty() ? pollfd{link.ends[from].get(), POLLIN, 0}
                                                  : pollfd{link.ends[1 - from].get(), POLLOUT, 0});
        }
      }
      if (::poll(items.data(), items.size(), 5) <= 0) continue;
      auto item = items.begin() + 1;
      for (Link& link : links_) {
        for (int from = 0; from < 2 && !link.stalled; ++from) {
          if ((item++)->revents != 0 && link.ends[0]) advance(link, from);
        }
      }
      if (items[0].revents != 0) accept();
    }
  }

  const std::uint16_t target_;
  std::atomic<std::uint16_t> port_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> stalling_ = false;
  std::atomic<int> waiting_ = 0;
  std::atomic<std::uint64_t> relayed_bytes_ = 0;
  std::atomic<unsigned> breaks_ = 0;

  std::mutex mutex_;
  UniqueFd listener_;
  bool refusing_ = false;
  std::list<Link> links_;
  std::vector<char> buffer_ = std::vector<char>(256 * kKiB);
  std::mt19937_64 random_;
  std::uint64_t most_ = 0;
  std::thread thread_;
};

}  // namespace dscuda::test
