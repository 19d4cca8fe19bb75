// Whether someone is using this machine's keyboard or mouse. It asks only how long they have been still, and
// never receives an event.
//
// The X server knows to the millisecond, if the daemon runs in its session. Otherwise logind's hint serves,
// which the desktop sets only after its own delay. Both libraries are loaded where present. It is XCB and not
// Xlib, which would end the process when the X server does.
#pragma once

#include <chrono>
#include <string>

namespace dscuda::daemon {

struct DesktopPaths {
  std::string xcb = "libxcb.so.1";
  std::string systemd = "libsystemd.so.0";
  std::string seat = "/run/systemd/seats/seat0";  // There while logind manages a screen and keyboard.
};

class Desktop {
 public:
  explicit Desktop(const DesktopPaths& paths = {});
  Desktop(const Desktop&) = delete;
  Desktop& operator=(const Desktop&) = delete;
  ~Desktop();

  // 1 or 0, or -1 if unknown. It can hang.
  int was_used_within(std::chrono::milliseconds time);

 private:
  int ask_x(std::chrono::milliseconds time);
  int ask_logind();
  void leave_x();
  void leave_bus();

  std::string display_;
  std::string seat_;
  void* xcb_;
  void* systemd_;
  void* x_ = nullptr;
  void* bus_ = nullptr;
};

}  // namespace dscuda::daemon
