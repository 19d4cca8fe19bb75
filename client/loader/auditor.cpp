// The dynamic linker's auditor (LD_AUDIT), which leads unmodified programs to the client.
//
// An auditor sees each library's name before the search for it, and each file after it is mapped and
// before it runs; LD_PRELOAD offers neither. It adds no symbol to the program's scope. Every process in
// the environment loads it, so it needs libc alone and asks for no callback on symbol binding, which
// would slow every call between libraries.
#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "client/api/front/jump_table.h"
#include "client/loader/library_name.h"
#include "client/loader/static_runtime.h"
#include "client/loader/static_tls.h"

namespace dscuda::loader {
namespace {

// With no interpreter, the executable is the dynamic linker itself, run as a command.
bool started_directly() { return getauxval(AT_BASE) != 0; }

// True until the libraries that load at start are all in place.
bool can_start_again = started_directly();

bool is_program(const link_map& object) { return object.l_name[0] == '\0'; }

const char* display_name(const link_map& object) {
  return is_program(object) ? reinterpret_cast<const char*>(getauxval(AT_EXECFN)) : object.l_name;
}

const char* file_of(const link_map& object) {
  return is_program(object) && started_directly() ? "/proc/self/exe" : display_name(object);
}

void tell_other_version(const link_map& object, const char* runtime) {
  dprintf(STDERR_FILENO,
          "dscuda: %s uses the runtime of another CUDA version (%s). "
          "Rebuild it, or install its package, for CUDA %d, the only version that DS-CUDA serves.\n",
          display_name(object), runtime, kServedMajorVersion);
}

void tell_if_stripped(const link_map& object) {
  if (parse_library_name(object.l_name).library != Library::other) return;
  const MappedFile file(file_of(object));
  if (!has_stripped_runtime(ElfFile(file.bytes()))) return;
  dprintf(STDERR_FILENO,
          "dscuda: %s holds a static CUDA runtime and its symbols are stripped, so its CUDA calls cannot "
          "reach DS-CUDA. Relink it with -cudart shared, or do not strip it.\n",
          display_name(object));
}

// A link such as /usr/local/cuda/lib64/libcudart.so has the version of the file it leads to.
int runtime_version(const char* name) {
  const int version = parse_library_name(name).major_version;
  char target[PATH_MAX];
  if (version != 0 || !std::strchr(name, '/') || !realpath(name, target)) return version;
  return parse_library_name(target).major_version;
}

const char* front_path(Library library) {
  static char driver[PATH_MAX], runtime[PATH_MAX];
  auto& path = library == Library::driver ? driver : runtime;
  const char* file = library == Library::driver ? "libcuda.so.1" : "libcudart.so.13";
  return path[0] != '\0' || front::path_beside_this_library(file, path) ? path : nullptr;
}

bool is_loaded(const char* path, const link_map* object) {
  while (object->l_prev) object = object->l_prev;
  while (object && std::strcmp(object->l_name, path) != 0) object = object->l_next;
  return object != nullptr;
}

const char* redirect(const char* name, const link_map& requester, bool as_requested) {
  const Library library = parse_library_name(name).library;
  if (library == Library::other) return name;
  if (library == Library::runtime) {
    const int version = runtime_version(name);
    if (version != 0 && version != kServedMajorVersion) {
      if (as_requested) tell_other_version(requester, name);
      return name;
    }
  } else if (as_requested) {
    // Told only now, as many libraries hold a runtime that they never use.
    tell_if_stripped(requester);
  }
  const char* path = front_path(library);
  // glibc gives a loaded file a second name only if that name reaches the search, and it aborts when a
  // version requirement cites a name it does not know. So then the search's first try is redirected.
  if (path && as_requested && !std::strchr(name, '/') && is_loaded(path, &requester)) return name;
  return path;
}

void rebind(const link_map& object, const ElfFile& file) {
  const StaticRuntime runtime = find_static_runtime(file);
  if (runtime == StaticRuntime::older) tell_other_version(object, "an older one, linked statically");
  if (runtime != StaticRuntime::served) return;
  if (const char* cause = rebind_static_runtime(file, object.l_addr, front::find_entry_point)) {
    dprintf(STDERR_FILENO,
            "dscuda: cannot lead the static CUDA runtime in %s to DS-CUDA (%s). Relink it with -cudart "
            "shared.\n",
            display_name(object), cause);
  }
}

void prepare(const link_map& object) {
  const MappedFile mapped(file_of(object));
  const ElfFile file(mapped.bytes());
  if (can_start_again && !is_program(object)) reserve_static_tls(file.static_tls_size());
  rebind(object, file);
}

}  // namespace
}  // namespace dscuda::loader

#pragma GCC visibility push(default)

// Nothing that came after the first version of the interface is used.
unsigned la_version(unsigned version) { return version < LAV_CURRENT ? version : LAV_CURRENT; }

// A cookie starts as the address of the object's link map.
char* la_objsearch(const char* name, uintptr_t* cookie, unsigned flag) {
  const auto& requester = *reinterpret_cast<const link_map*>(*cookie);
  return const_cast<char*>(dscuda::loader::redirect(name, requester, flag == LA_SER_ORIG));
}

unsigned la_objopen(link_map* map, Lmid_t, uintptr_t*) {
  dscuda::loader::prepare(*map);
  return 0;
}

void la_activity(uintptr_t*, unsigned flag) {
  if (flag == LA_ACT_CONSISTENT) dscuda::loader::can_start_again = false;
}

#pragma GCC visibility pop
