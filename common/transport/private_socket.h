// A socket that children do not inherit, whether or not they exec.
//
// A server frees a job when its lanes close. A forked worker that kept copies of them would keep the
// job's GPU memory long after the program died, so fork closes the child's copies.
#pragma once

#include "common/base/unique_fd.h"

namespace dscuda {

class PrivateSocket {
 public:
  explicit PrivateSocket(UniqueFd socket);
  explicit PrivateSocket(int family);  // A new stream socket; throws an Error with only the cause.
  PrivateSocket(const PrivateSocket&) = delete;
  PrivateSocket& operator=(const PrivateSocket&) = delete;
  ~PrivateSocket();

  // -1 in a forked child, so that a stray use cannot reach a file that took the number.
  int get() const { return socket_.get(); }

  // Greater in a forked child than in its parent. Takes no lock.
  static unsigned fork_depth();

 private:
  struct Registry;
  UniqueFd socket_;
};

}  // namespace dscuda
