// Stands in for XCB and for systemd's library. A service is there while its variable is set: FAKE_X_IDLE_MS,
// or FAKE_IDLE_HINT.
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace {

std::uint32_t anything = 1;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

struct Screens {
  const void* first;
  int remaining;
  int index;
};

void* xcb_connect(const char*, int*) { return &anything; }
void xcb_disconnect(void*) {}
int xcb_connection_has_error(void*) { return std::getenv("FAKE_X_IDLE_MS") ? 0 : 1; }
const void* xcb_get_setup(void*) { return &anything; }
Screens xcb_setup_roots_iterator(const void*) { return {&anything, 1, 0}; }
unsigned xcb_send_request(void*, int, void*, const void*) { return 1; }

void* xcb_wait_for_reply(void*, unsigned, void*) {
  const char* idle = std::getenv("FAKE_X_IDLE_MS");
  if (!idle) return nullptr;
  auto* reply = static_cast<std::uint32_t*>(std::calloc(8, sizeof(std::uint32_t)));
  reply[4] = std::atoi(idle);
  return reply;
}

int sd_bus_open_system(void** bus) {
  *bus = &anything;
  return 0;
}

void* sd_bus_close_unref(void*) { return nullptr; }

int sd_bus_get_property_trivial(void*, const char*, const char*, const char*, const char* name, void*,
                                char type, int* value) {
  const char* hint = std::getenv("FAKE_IDLE_HINT");
  if (!hint || std::string_view(name) != "IdleHint" || type != 'b') return -1;
  *value = std::atoi(hint);
  return 0;
}
}
#pragma GCC visibility pop
