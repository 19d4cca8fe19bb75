#include "client/api/driver/entry.h"

#include <pthread.h>
#include <sodium.h>
#include <unistd.h>

#include <filesystem>

#include "client/gpu/capture.h"

namespace dscuda::client {
namespace {

// Never destroyed: programs call CUDA from their exit handlers and static destructors.
class Process {
 public:
  static inline std::atomic<bool> started = false;

  static Process& instance() {
    static Process& process = *new Process;
    return process;
  }

  // A child has none of the threads and sockets, and the lock may have been held at the fork.
  Client& client() {
    require(!forked_, CUDA_ERROR_NOT_INITIALIZED);
    return *client_;
  }

  ThreadState& this_thread() {
    static thread_local ThreadState* state = nullptr;
    if (!state) {
      state = new ThreadState;
      pthread_setspecific(thread_exit_, &state);
    }
    return *state;
  }

  void write_report() {
    if (!forked_ && client_->initialized() && !report_path_.empty())
      client_->shared().report.write(report_path_);
  }

 private:
  Process() {
    require(sodium_init() >= 0, CUDA_ERROR_OPERATING_SYSTEM);
    std::error_code ignored;  // The program may change its folder before it ends.
    if (const char* path = std::getenv("DSCUDA_REPORT"))
      report_path_ = std::filesystem::absolute(path, ignored);
    pthread_key_create(&thread_exit_,
                       [](void* slot) { instance().end_thread(*static_cast<ThreadState**>(slot)); });
    pthread_atfork(nullptr, nullptr, [] { instance().enter_child(); });
    started = true;
  }

  void enter_child() {
    forked_ = client_->initialized();
    if (!forked_) client_ = new Client;
  }

  void end_thread(ThreadState*& state) {
    if (forked_) return;
    const std::lock_guard lock(client_->shared().lock);
    for (const auto& each : state->default_streams) {
      const auto stream = each.lock();
      if (!stream) continue;
      abandon_capture(*stream);
      client_->registry().drop(*stream);
    }
    delete std::exchange(state, nullptr);
  }

  Client* client_ = new Client;
  bool forked_ = false;
  pthread_key_t thread_exit_{};
  std::string report_path_;
};

// Runs after the program's own exit handlers, so their calls are counted.
__attribute__((destructor)) void at_exit() { write_report(); }

}  // namespace

void write_report() {
  if (Process::started) Process::instance().write_report();
}

Api::Api(bool before_init) : client(Process::instance().client()), thread(Process::instance().this_thread()) {
  std::unique_lock lock(shared().lock);
  require(before_init || client.initialized(), CUDA_ERROR_NOT_INITIALIZED);
  lock.release();
}

Api::~Api() {
  session_.reset();
  const auto finalizers = std::exchange(shared().finalizers, {});
  shared().lock.unlock();
  for (const auto& finalize : finalizers) finalize();
}

std::shared_ptr<Context> Api::context(CUcontext handle) const {
  if (handle) return get<Context>(handle, CUDA_ERROR_INVALID_CONTEXT);
  require(!thread.contexts.empty(), CUDA_ERROR_INVALID_CONTEXT);
  const std::shared_ptr<Context>& current = thread.contexts.back();
  require(current->active || current->primary, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return current;
}

Session& Api::session() {
  if (!session_) session_ = client.session(*context());
  return *session_;
}

std::shared_ptr<Session> Api::open_session(CUcontext handle) const {
  if (!handle && thread.contexts.empty()) return nullptr;
  const auto named = handle ? registry().find<Context>(handle) : thread.contexts.back();
  return named ? shared().sessions[named->ordinal].lock() : nullptr;
}

std::shared_ptr<Stream> Api::stream(CUstream handle) {
  if (handle == CU_STREAM_PER_THREAD || (!handle && PerThreadDefaultStream::active()))
    return per_thread_stream();
  if (!handle || handle == CU_STREAM_LEGACY) return session().legacy_stream();
  auto found = get<Stream>(handle);
  found->session->link().check_health();
  return found;
}

std::shared_ptr<Stream> Api::per_thread_stream() {
  const Session& current = session();
  for (const auto& each : thread.default_streams) {
    if (auto stream = each.lock(); stream && stream->session.get() == &current) return stream;
  }
  std::erase_if(thread.default_streams, [](const auto& each) { return each.expired(); });
  CUstream handle = nullptr;
  auto stream = create<Stream>(&handle, CU_STREAM_DEFAULT, 0);
  stream->context = context()->handle<CUcontext>();
  thread.default_streams.push_back(stream);
  return stream;
}

std::shared_ptr<Function> Api::function(CUfunction handle) {
  if (const auto kernel = registry().find<Kernel>(handle)) return kernel->on(session());
  auto found = get<Function>(handle);
  found->session->link().check_health();
  return found;
}

void Api::forbid_during_capture() const { forbid_unsafe_call(shared(), thread.capture_mode); }

}  // namespace dscuda::client
