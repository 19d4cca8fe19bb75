// Stands for a busy machine: keeps the kernel's lists of sockets several pages long, and ever changing.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <vector>

#include "common/base/unique_fd.h"
#include "tests/support/background.h"

namespace dscuda::test {

class SocketTurnover {
  static std::vector<UniqueFd> open_some() {
    // On an address that no other test binds, so that none finds its port taken.
    const sockaddr_in any_port{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK + 77)}};
    std::vector<UniqueFd> sockets;
    for (int i = 0; i < 128; ++i) {
      const bool is_tcp = i % 2 == 0;
      const int fd = sockets.emplace_back(::socket(AF_INET, is_tcp ? SOCK_STREAM : SOCK_DGRAM, 0)).get();
      if (::bind(fd, reinterpret_cast<const sockaddr*>(&any_port), sizeof any_port) == 0 && is_tcp) {
        ::listen(fd, 1);
      }
    }
    return sockets;
  }

  std::vector<UniqueFd> lasting_ = open_some();
  Background passing_{open_some};
};

}  // namespace dscuda::test
