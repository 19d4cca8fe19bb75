// As a library, this has TLS_SIZE bytes of initial-exec TLS, as jemalloc has.
// As a program, it uses them from a thread with little more stack than they take.
#include <pthread.h>

#include <cstdio>

#ifndef TLS_SIZE
#define TLS_SIZE 8
#endif

#ifdef AS_LIBRARY
__attribute__((tls_model("initial-exec"))) thread_local char cache[TLS_SIZE];
char* thread_cache() { return cache; }
#else
char* thread_cache();

int main(int argc, char** argv) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 16384 + TLS_SIZE);
  pthread_t thread;
  void* cache = nullptr;
  const auto body = [](void*) -> void* { return thread_cache(); };
  if (pthread_create(&thread, &attributes, body, nullptr) == 0) pthread_join(thread, &cache);
  std::printf("%s %d %s\n", cache ? "ran" : "failed", argc, argv[argc - 1]);
}
#endif
