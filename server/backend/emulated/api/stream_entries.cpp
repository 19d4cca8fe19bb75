// Streams, events and graphs.
#include "server/backend/emulated/api/context.h"

namespace dscuda::server::emulated {
namespace {

// One recording of an event.
struct Mark {
  std::chrono::steady_clock::time_point time;
  std::atomic<bool> reached = false;
};

class Event {
 public:
  explicit Event(bool timed) : timed_(timed) {}
  bool timed() const { return timed_; }

  // Null until the event is recorded.
  std::shared_ptr<Mark> latest() const {
    const std::lock_guard lock(mutex_);
    return latest_;
  }

  void set_latest(std::shared_ptr<Mark> mark) {
    const std::lock_guard lock(mutex_);
    latest_ = std::move(mark);
  }

 private:
  bool timed_;
  mutable std::mutex mutex_;
  std::shared_ptr<Mark> latest_;
};

struct Objects {
  Registry<CUevent, Event> events;
  Registry<CUgraph, Graph> graphs;
  Registry<CUgraphExec, Graph> executables;
};

Objects& objects() { return lasting<Objects>(); }

std::shared_ptr<Graph> capture_of(CUstream handle) {
  if (!checked_stream(handle)) return nullptr;
  const auto stream = context().streams.get(handle);
  const std::lock_guard lock(stream->mutex);
  return stream->capture;
}

CUstream uncaptured(CUstream stream) {
  require(!capture_of(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return checked_stream(stream);
}

void create_stream(CUstream* handle, unsigned flags, int) {
  require(handle && flags <= CU_STREAM_NON_BLOCKING);
  *handle = context().streams.add(std::make_shared<Stream>());
}

void destroy_stream(CUstream handle) { context().streams.remove(handle); }

void synchronize_stream(CUstream stream) { context().queue.synchronize(uncaptured(stream)); }

void query_stream(CUstream stream) {
  const bool idle = context().queue.is_idle(uncaptured(stream));
  context().queue.check_health();
  require(idle, CUDA_ERROR_NOT_READY);
}

void wait_for_event(CUstream stream, CUevent event, unsigned) {
  stream = uncaptured(stream);
  const auto mark = objects().events.get(event)->latest();
  if (mark && !mark->reached) context().submit({stream, nullptr, [mark] { return mark->reached.load(); }});
}

template <class T>
std::atomic_ref<T> cell_at(CUdeviceptr address) {
  return std::atomic_ref(*reinterpret_cast<T*>(address));
}

template <class T>
bool is_cell(CUdeviceptr address) {
  return address % sizeof(T) == 0 && context().memory.covers(address, sizeof(T));
}

template <class T>
void write_value(CUstream stream, CUdeviceptr address, T value, unsigned) {
  require(is_cell<T>(address));
  context().submit({stream, [=] {
                      require(is_cell<T>(address), CUDA_ERROR_ILLEGAL_ADDRESS);
                      cell_at<T>(address) = value;
                    }});
}

template <class T>
void wait_for_value(CUstream stream, CUdeviceptr address, T value, unsigned flags) {
  const unsigned test = flags & ~CU_STREAM_WAIT_VALUE_FLUSH;
  require(is_cell<T>(address) && test <= CU_STREAM_WAIT_VALUE_NOR);
  const auto satisfied = [=] {
    if (!is_cell<T>(address)) return true;
    const T seen = cell_at<T>(address);
    if (test == CU_STREAM_WAIT_VALUE_GEQ) return static_cast<std::make_signed_t<T>>(seen - value) >= 0;
    if (test == CU_STREAM_WAIT_VALUE_EQ) return seen == value;
    return (test == CU_STREAM_WAIT_VALUE_AND ? seen & value : ~(seen | value)) != 0;
  };
  context().submit({stream, [=] { require(is_cell<T>(address), CUDA_ERROR_ILLEGAL_ADDRESS); }, satisfied});
}

void create_event(CUevent* handle, unsigned flags) {
  require(handle && flags < 2 * CU_EVENT_INTERPROCESS);
  *handle = objects().events.add(std::make_shared<Event>(!(flags & CU_EVENT_DISABLE_TIMING)));
}

void record_event(CUevent handle, CUstream stream) {
  const auto event = objects().events.get(handle);
  const auto mark = std::make_shared<Mark>();
  const auto reach = [mark] {
    mark->time = std::chrono::steady_clock::now();
    mark->reached = true;
  };
  context().submit({.stream = uncaptured(stream), .run = reach, .instant = true});
  event->set_latest(mark);
}

void record_all_work(CUcontext, CUevent handle) { record_event(handle, nullptr); }

// Polled often, so "not ready" is no exception.
CUresult query_event(CUevent handle) {
  const auto event = objects().events.find(handle);
  if (!event) return CUDA_ERROR_INVALID_HANDLE;
  const auto mark = event->latest();
  if (const CUresult fault = context().queue.fault()) return fault;
  return !mark || mark->reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

void synchronize_event(CUevent handle) {
  const auto mark = objects().events.get(handle)->latest();
  context().queue.wait_until([&] { return !mark || mark->reached; });
}

void get_elapsed_time(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  context().queue.check_health();
  const auto start = objects().events.get(start_handle), end = objects().events.get(end_handle);
  const auto from = start->latest(), to = end->latest();
  require(from && to && start->timed() && end->timed(), CUDA_ERROR_INVALID_HANDLE);
  require(from->reached && to->reached, CUDA_ERROR_NOT_READY);
  output(milliseconds) = std::chrono::duration<float, std::milli>(to->time - from->time).count();
}

void destroy_event(CUevent handle) { objects().events.remove(handle); }

void begin_capture(CUstream handle, CUstreamCaptureMode) {
  require(checked_stream(handle) != nullptr, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  const auto stream = context().streams.get(handle);
  const std::lock_guard lock(stream->mutex);
  require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
  stream->capture = std::make_shared<Graph>();
}

void end_capture(CUstream handle, CUgraph* graph) {
  const auto stream = context().streams.get(handle);
  const std::lock_guard lock(stream->mutex);
  require(stream->capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  require(graph != nullptr);
  *graph = objects().graphs.add(std::move(stream->capture));
}

// A graph runs in the order of its capture, which satisfies any dependencies, so it keeps none.
void get_capture_info(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                      const CUgraphNode** dependencies, const CUgraphEdgeData** edges, std::size_t* count) {
  const auto capture = capture_of(stream);
  output(status) = capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  if (id) *id = reinterpret_cast<cuuint64_t>(capture.get());
  if (graph) *graph = nullptr;
  if (dependencies) *dependencies = nullptr;
  if (edges) *edges = nullptr;
  if (count) *count = 0;
}

void update_dependencies(CUstream stream, CUgraphNode*, const CUgraphEdgeData*, std::size_t, unsigned) {
  require(capture_of(stream) != nullptr, CUDA_ERROR_ILLEGAL_STATE);
}

void instantiate(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  require(executable != nullptr);
  *executable = objects().executables.add(objects().graphs.get(graph));
}

void launch_graph(CUgraphExec executable, CUstream stream) {
  const auto graph = objects().executables.get(executable);
  for (const WorkQueue::Task& task : *graph) context().submit({stream, task.run, task.ready});
}

void destroy_graph(CUgraph graph) { objects().graphs.remove(graph); }
void destroy_executable(CUgraphExec executable) { objects().executables.remove(executable); }

}  // namespace

void bind_stream_entries(Driver& driver) {
  driver.cuStreamCreateWithPriority = entry<create_stream>;
  driver.cuStreamDestroy = entry<destroy_stream>;
  driver.cuStreamSynchronize = entry<synchronize_stream>;
  driver.cuStreamQuery = entry<query_stream>;
  driver.cuStreamWaitEvent = entry<wait_for_event>;
  driver.cuStreamWriteValue32 = entry<write_value<cuuint32_t>>;
  driver.cuStreamWriteValue64 = entry<write_value<cuuint64_t>>;
  driver.cuStreamWaitValue32 = entry<wait_for_value<cuuint32_t>>;
  driver.cuStreamWaitValue64 = entry<wait_for_value<cuuint64_t>>;
  driver.cuEventCreate = entry<create_event>;
  driver.cuEventRecord = entry<record_event>;
  driver.cuCtxRecordEvent = entry<record_all_work>;
  driver.cuEventQuery = query_event;
  driver.cuEventSynchronize = entry<synchronize_event>;
  driver.cuEventElapsedTime = entry<get_elapsed_time>;
  driver.cuEventDestroy = entry<destroy_event>;
  driver.cuStreamBeginCapture = entry<begin_capture>;
  driver.cuStreamEndCapture = entry<end_capture>;
  driver.cuStreamGetCaptureInfo = entry<get_capture_info>;
  driver.cuStreamUpdateCaptureDependencies = entry<update_dependencies>;
  driver.cuGraphInstantiateWithFlags = entry<instantiate>;
  driver.cuGraphLaunch = entry<launch_graph>;
  driver.cuGraphDestroy = entry<destroy_graph>;
  driver.cuGraphExecDestroy = entry<destroy_executable>;
}

}  // namespace dscuda::server::emulated
