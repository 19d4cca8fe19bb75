// What every driver entry point starts from: the process's client, under its lock, and the calling
// thread's contexts.
#pragma once

#include "client/core/boundary.h"
#include "client/gpu/client.h"

namespace dscuda::client {

struct ThreadState {
  std::vector<std::shared_ptr<Context>> contexts;
  std::vector<std::weak_ptr<Stream>> default_streams;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};

class Api {
 public:
  // Throws unless cuInit has succeeded, or `before_init` is set; and always in a forked child.
  explicit Api(bool before_init = false);
  Api(const Api&) = delete;
  ~Api();

  Client& client;
  ThreadState& thread;

  Shared& shared() const { return client.shared(); }
  Registry& registry() const { return client.registry(); }
  Allocations& allocations() const { return shared().allocations; }

  // A null handle is the current context.
  std::shared_ptr<Context> context(CUcontext handle = nullptr) const;

  // The current context's. It lasts until the call returns, even through another thread's reset.
  Session& session();

  // Takes no server, so it is null for a GPU that has none, and for a handle that is no context.
  std::shared_ptr<Session> open_session(CUcontext handle = nullptr) const;

  // These take the special handles too: the null stream, and a kernel in place of a function.
  std::shared_ptr<Stream> stream(CUstream handle);
  std::shared_ptr<Function> function(CUfunction handle);

  template <class T, class Handle>
  std::shared_ptr<T> get(Handle handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) const {
    return registry().get<T>(handle, otherwise);
  }

  // Makes an object on the current context's GPU, for the program to own.
  template <class T, class Handle, class... Arguments>
  std::shared_ptr<T> create(Handle* handle, Arguments&&... arguments) {
    require(handle != nullptr);
    const ObjectId owner = context()->id();
    auto object = std::make_shared<T>(session().shared_from_this(), std::forward<Arguments>(arguments)...);
    *handle = registry().give<Handle>(object, owner);
    return object;
  }

  template <class T, class Handle>
  void destroy(Handle handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) const {
    require(registry().drop(*get<T>(handle, otherwise)), otherwise);
  }

  void forbid_during_capture() const;

 private:
  std::shared_ptr<Stream> per_thread_stream();

  std::shared_ptr<Session> session_;
};

// The body may return a status, for those that are no failure, such as CUDA_ERROR_NOT_READY.
template <class Body>
CUresult entry(const Body& body, bool before_init = false) noexcept {
  CUresult status = CUDA_SUCCESS;
  const CUresult failure = guarded([&] {
    Api api(before_init);
    if constexpr (std::is_void_v<decltype(body(api))>) {
      body(api);
    } else {
      status = body(api);
    }
  });
  return failure == CUDA_SUCCESS ? status : failure;
}

// The process's, if DSCUDA_REPORT asks for it and CUDA has been used.
void write_report();

// A parameter that the program must give.
template <class T>
T& needed(T* pointer) {
  require(pointer != nullptr);
  return *pointer;
}

// An output that the program may leave out.
template <class T, class Value>
void offer(T* pointer, const Value& value) {
  if (pointer) *pointer = value;
}

// Writes to an output whose type depends on an attribute.
template <class T>
void put(void* to, const T& value) {
  require(to != nullptr);
  std::memcpy(to, &value, sizeof(T));  // NOLINT(bugprone-sizeof-expression): T may be a handle.
}

inline std::uint64_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

}  // namespace dscuda::client
