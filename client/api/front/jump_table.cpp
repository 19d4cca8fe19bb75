#include "client/api/front/jump_table.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

// Both are in jump_table.S.
extern "C" __attribute__((visibility("hidden"))) std::atomic<void*> dscuda_slots[];
extern "C" __attribute__((visibility("hidden"))) const unsigned char dscuda_entry_points[][16];

namespace dscuda::front {
namespace {

constexpr char kCore[] = "libdscuda_core.so";

constexpr std::string_view kNames[] = {
#define DSCUDA_SYMBOL(name) #name,
#include DSCUDA_SYMBOL_LIST
#undef DSCUDA_SYMBOL
};

// Not every entry point can return an error, so this ends the program as a missing library would.
[[noreturn]] void fail(const char* cause) {
  dprintf(STDERR_FILENO, "dscuda: cannot use %s (%s). Build or install DS-CUDA again.\n", kCore, cause);
  _exit(127);
}

void* load_core() {
  char path[PATH_MAX];
  if (!path_beside_this_library(kCore, path)) fail("its folder is gone");
  // The namespace is named because the auditor, which has one of its own, also comes this way.
  void* core = dlmopen(LM_ID_BASE, path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!core) fail(dlerror());
  return core;
}

}  // namespace

std::span<const std::string_view> entry_point_names() { return kNames; }

const void* find_entry_point(std::string_view name) {
  const auto* found = std::lower_bound(std::begin(kNames), std::end(kNames), name);
  return found != std::end(kNames) && *found == name ? dscuda_entry_points[found - kNames] : nullptr;
}

bool path_beside_this_library(const char* file, char (&path)[PATH_MAX]) {
  Dl_info info;
  void* self = nullptr;
  char loaded[PATH_MAX + NAME_MAX + 2];
  // The origin was made absolute at load time, so a later chdir does not matter.
  if (!dladdr1(kNames, &info, &self, RTLD_DL_LINKMAP) || dlinfo(self, RTLD_DI_ORIGIN, loaded) != 0) {
    return false;
  }
  const std::size_t length = std::strlen(loaded);
  std::snprintf(loaded + length, sizeof loaded - length, "/%s", basename(info.dli_fname));
  if (!realpath(loaded, path)) return false;
  char* name = std::strrchr(path, '/') + 1;
  const int room = std::end(path) - name;
  return std::snprintf(name, room, "%s", file) < room;
}

// Binds every slot at once: later calls then never take the dynamic linker's lock, which a constructor
// in another thread may hold. Threads that race here store the same values.
extern "C" void* dscuda_bind(std::size_t wanted) {
  void* core = load_core();
  for (std::size_t index = 0; index < std::size(kNames); ++index) {
    if (void* target = dlsym(core, kNames[index].data())) dscuda_slots[index] = target;
  }
  void* target = dlsym(core, kNames[wanted].data());
  if (!target) fail(dlerror());
  return target;
}

}  // namespace dscuda::front
