// Compiled into every test, so that nothing it starts looks for daemons or falls back on the developer's
// own. A test that wants either sets the variable again.
#include <cstdlib>

namespace dscuda::test {
namespace {

[[gnu::constructor]] void isolate() {
  setenv("DSCUDA_DISCOVERY", "off", 1);
  unsetenv("DSCUDA_SERVER_SPARE");
  unsetenv("DISPLAY");  // Nor may a daemon watch the developer's desktop.
  setenv("DBUS_SYSTEM_BUS_ADDRESS", "disabled:", 1);
}

}  // namespace
}  // namespace dscuda::test
