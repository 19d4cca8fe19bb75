// Compiled into every test, so that nothing it starts looks for daemons or falls back on the developer's
// own. A test that wants either sets the variable again.
#include <dlfcn.h>

#include <cstdlib>
#include <string>

namespace dscuda::test {
namespace {

[[gnu::constructor]] void isolate() {
  setenv("DSCUDA_DISCOVERY", "off", 1);
  unsetenv("DSCUDA_SERVER_SPARE");
  unsetenv("DISPLAY");  // Nor may a daemon watch the developer's desktop.
  setenv("DBUS_SYSTEM_BUS_ADDRESS", "disabled:", 1);
#ifdef __SANITIZE_THREAD__
  // Programs that nvcc built load the client late, and this runtime must come first. It crashes a C program
  // that lacks the C++ library. It is set here because CTest hangs under it.
  if (Dl_info runtime; dladdr(dlsym(RTLD_DEFAULT, "__tsan_init"), &runtime))
    setenv("LD_PRELOAD", (runtime.dli_fname + std::string(" libstdc++.so.6")).c_str(), 1);
#endif
}

}  // namespace
}  // namespace dscuda::test
