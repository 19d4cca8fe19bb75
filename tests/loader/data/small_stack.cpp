// As a library, this has more initial-exec TLS than glibc reserves by default, as jemalloc does.
// As a program, it makes the smallest thread that pthreads allow.
#include <pthread.h>

#include <cstdio>

#ifdef AS_LIBRARY
__attribute__((tls_model("initial-exec"))) thread_local char cache[6000];
char* thread_cache() { return cache; }
#else
char* thread_cache();

int main() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 16384);
  pthread_t thread;
  void* cache = nullptr;
  const auto body = [](void*) -> void* { return thread_cache(); };
  if (pthread_create(&thread, &attributes, body, nullptr) == 0) pthread_join(thread, &cache);
  std::puts(cache ? "thread ran" : "no thread");
}
#endif
