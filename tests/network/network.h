// Machines and switches made of network namespaces, with ip and tc.
//
// The namespaces have no names and are held only by this process and its children, so they go when the
// test does, however it ends. Nothing here runs in the namespace that the test started in.
#pragma once

#include <list>
#include <string>

#include "tests/support/subprocess.h"

namespace dscuda::test {

// Moves this process off the machine's network for good. Gives the reason if it cannot, else nothing.
std::string leave_real_network();

class Machine {
 public:
  Machine();

  // Until it goes, the calling thread's new sockets and processes are on the machine.
  class Visit {
   public:
    explicit Visit(const Machine& machine);
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit();

   private:
    UniqueFd before_;
  };

  void configure(const std::string& command) const;  // Such as "ip route add ...". Throws if it fails.
  void forward_packets() const;
  UniqueFd inheritable() const;  // Its namespace, for a child to name.

 private:
  UniqueFd namespace_;
};

// A machine's cable, worked from the switch's end so that the machine sees no change.
class Cable {
 public:
  Cable(const Machine& hub, std::string port) : hub_(hub), port_(std::move(port)) {}

  void cut() const;
  void heal() const;
  void isolate(bool on = true) const;             // From the other cables that are isolated.
  void slow_down(const std::string& rate) const;  // Towards the machine; such as "8mbit".
  void speed_up() const;
  std::uint64_t bytes_delivered() const;

 private:
  const Machine& hub_;
  std::string port_;
};

class Switch {
 public:
  Switch();

  Cable& plug(const Machine& machine, const std::string& address);  // In a /24.

 private:
  Machine hub_;
  std::list<Cable> cables_;
};

bool can_slow_links();

}  // namespace dscuda::test
