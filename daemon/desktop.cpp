#include "daemon/desktop.h"

#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

namespace dscuda::daemon {
namespace {

void* load(const std::string& path, std::initializer_list<const char*> names) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const auto has = [&](const char* name) { return dlsym(library, name) != nullptr; };
  return library && std::all_of(names.begin(), names.end(), has) ? library : nullptr;
}

template <class Result, class... Arguments>
Result call(void* library, const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

// A forwarded display is another machine's desk, and Xwayland sees only the input of X programs.
std::string local_display() {
  const char* display = std::getenv("DISPLAY");
  return display && *display == ':' && !std::getenv("WAYLAND_DISPLAY") ? display : "";
}

// From xcb/xcbext.h and xcb/xproto.h.
struct XcbExtension {
  const char* name;
  int id;
};

struct XcbRequestKind {
  std::size_t parts;
  XcbExtension* extension;
  std::uint8_t opcode;
  std::uint8_t is_void;
};

struct XcbScreens {
  const std::uint32_t* root;  // A screen starts with its root window.
  int remaining;
  int index;
};

// Nothing when the server has gone or lacks the screensaver extension.
std::uint32_t* query_screensaver(void* xcb, void* connection) {
  static XcbExtension screensaver{"MIT-SCREEN-SAVER", 0};
  constexpr XcbRequestKind kQueryInfo{1, &screensaver, 1, 0};
  constexpr int kChecked = 1;

  if (call<int>(xcb, "xcb_connection_has_error", connection) != 0) return nullptr;
  const auto screens =
      call<XcbScreens>(xcb, "xcb_setup_roots_iterator", call<const void*>(xcb, "xcb_get_setup", connection));
  if (screens.remaining < 1) return nullptr;
  std::uint32_t request[] = {0, *screens.root};
  iovec parts[] = {{}, {}, {request, sizeof request}};  // XCB uses the two before ours.
  const auto number = call<unsigned>(xcb, "xcb_send_request", connection, kChecked, parts + 2, &kQueryInfo);
  if (number == 0) return nullptr;
  return call<std::uint32_t*>(xcb, "xcb_wait_for_reply", connection, number, nullptr);
}

}  // namespace

Desktop::Desktop(const DesktopPaths& paths)
    : display_(local_display()),
      seat_(paths.seat),
      xcb_(display_.empty() ? nullptr
                            : load(paths.xcb, {"xcb_connect", "xcb_connection_has_error", "xcb_get_setup",
                                               "xcb_disconnect", "xcb_setup_roots_iterator",
                                               "xcb_send_request", "xcb_wait_for_reply"})),
      systemd_(
          load(paths.systemd, {"sd_bus_open_system", "sd_bus_get_property_trivial", "sd_bus_close_unref"})) {}

Desktop::~Desktop() {
  leave_x();
  leave_bus();
}

void Desktop::leave_x() {
  if (x_) call<void>(xcb_, "xcb_disconnect", x_);
  x_ = nullptr;
}

void Desktop::leave_bus() {
  if (bus_) call<void*>(systemd_, "sd_bus_close_unref", bus_);
  bus_ = nullptr;
}

int Desktop::was_used_within(std::chrono::milliseconds time) {
  const int used = ask_x(time);
  return used >= 0 ? used : ask_logind();
}

int Desktop::ask_x(std::chrono::milliseconds time) {
  constexpr int kMillisecondsSinceInput = 4;  // The word of the reply.
  if (!xcb_) return -1;
  if (!x_) x_ = call<void*>(xcb_, "xcb_connect", display_.c_str(), nullptr);
  std::uint32_t* reply = query_screensaver(xcb_, x_);
  if (!reply) {
    // The session is over or not ours. Asking again could reach someone else's, and fills the log.
    leave_x();
    xcb_ = nullptr;
    return -1;
  }
  const bool used = reply[kMillisecondsSinceInput] <= time.count();
  std::free(reply);
  return used ? 1 : 0;
}

int Desktop::ask_logind() {
  if (!systemd_ || access(seat_.c_str(), F_OK) != 0) return -1;
  if (!bus_ && call<int>(systemd_, "sd_bus_open_system", &bus_) < 0) return -1;
  int idle = 0;
  if (call<int>(systemd_, "sd_bus_get_property_trivial", bus_, "org.freedesktop.login1",
                "/org/freedesktop/login1/seat/seat0", "org.freedesktop.login1.Seat", "IdleHint", nullptr, 'b',
                &idle) >= 0)
    return idle ? 0 : 1;
  leave_bus();
  return -1;
}

}  // namespace dscuda::daemon
