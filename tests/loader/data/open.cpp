// Opens each library it is given, and counts the devices through those that export a way to.
#include <dlfcn.h>

#include <cstdio>
#include <initializer_list>

int main(int argc, char** argv) {
  for (int index = 1; index < argc; ++index) {
    void* library = dlopen(argv[index], RTLD_NOW);
    if (!library) return std::puts(dlerror());
    for (const char* name : {"cudaGetDeviceCount", "cuDeviceGetCount"}) {
      int count = 0;
      if (auto* function = reinterpret_cast<int (*)(int*)>(dlsym(library, name))) {
        function(&count);
        std::printf("%s %d\n", name, count);
      }
    }
    dlclose(library);
  }
  if (dlsym(RTLD_DEFAULT, "private_to_the_core")) std::puts("the core is in the global scope");
}
