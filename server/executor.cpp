#include "server/executor.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/calls/command_traits.h"
#include "common/protocol/spin.h"
#include "server/forwarded.h"
#include "server/graphs.h"
#include "server/launches.h"
#include "server/views.h"

namespace dscuda::server {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How long to wait for a command before looking at the device again. Past the time for spinning,
// a long kernel is noticed about 1% late and costs almost no CPU.
std::chrono::nanoseconds patience(bool device_awaited, std::chrono::nanoseconds quiet_for) {
  using protocol::affordable_spin;
  if (quiet_for < affordable_spin(device_awaited ? protocol::kSpinForDevice : protocol::kSpinForCommand))
    return 0ns;
  if (!device_awaited) return 1h;
  return std::clamp<std::chrono::nanoseconds>(quiet_for / 64, 20us, 2ms);
}

template <class T>
Answer answer_of(const T& value) {
  return {bytes_of(value).begin(), bytes_of(value).end()};
}

}  // namespace

Executor::Executor(const Backend& backend)
    : backend_(backend),
      cu_(backend.driver()),
      memory_(backend, objects_),
      completions_(cu_, backend.context()),
      transfers_(backend, objects_, memory_, completions_),
      mirrors_(backend, objects_, memory_) {}

void Executor::serve(Connection& connection, ModuleCache cache) {
  connection_ = &connection;
  modules_.emplace(cu_, objects_, std::move(cache));
  for (auto last_active = Clock::now();;) {
    if (completions_.awaited() && completions_.poll()) last_active = Clock::now();
    if (connection.readable(patience(completions_.awaited(), Clock::now() - last_active))) {
      run_batch(connection.receive_batch());
      last_active = Clock::now();
    }
  }
}

void Executor::run_batch(Bytes batch) {
  while (!batch.empty()) {
    protocol::IncomingMessage message(batch);
    const auto command = message.root<wire::Command>();
    CommandData data(*connection_, batch, command.getDataBytes());
    run({command, ++sequence_, data});
  }
}

void Executor::run(Request request) {
  const wire::Command::Reader command = request.command;
  try {
    request.stream = objects_.get<CUstream>(ObjectId{command.getStream()}, Kind::stream);
    const std::optional<Answer> answer = dispatch(request);
    request.data.discard();
    if (answer && command.getReplyWanted()) connection_->reply(request.sequence, *answer);
  } catch (const CudaError& failure) {
    request.data.discard();
    const bool unwatched = command.isDownload() && !command.getDownload().getSynchronizes();
    if (unwatched || !command.getReplyWanted()) defer(calls::traits_of(command).name, failure);
    if (command.getReplyWanted()) connection_->reply(request.sequence, failure);
  }
}

std::optional<Answer> Executor::dispatch(const Request& request) {
  const wire::Command::Reader command = request.command;
  switch (command.which()) {
    case wire::Command::CALL:
      return run_forwarded(backend_, objects_, memory_, command.getCall());
    case wire::Command::RELEASE:
      objects_.release(ObjectId{command.getRelease()});
      break;
    case wire::Command::RESERVE:
      memory_.reserve(command.getReserve());
      break;
    case wire::Command::CREATE_MEMORY:
      memory_.create(command.getCreateMemory());
      break;
    case wire::Command::MAP_MEMORY:
      memory_.map(command.getMapMemory());
      break;
    case wire::Command::UPLOAD:
      transfers_.upload(command.getUpload(), ObjectId{command.getStream()}, request.stream, request.data);
      break;
    case wire::Command::DOWNLOAD:
      download(request);
      return std::nullopt;
    case wire::Command::LOAD_MODULE:
      modules_->load(command.getLoadModule(), request.data);
      break;
    case wire::Command::LINK:
      return modules_->link(command.getLink(), request.data);
    case wire::Command::FIND_FUNCTION:
      return modules_->find_function(command.getFindFunction());
    case wire::Command::FIND_VARIABLE:
      return modules_->find_variable(command.getFindVariable());
    case wire::Command::CLUSTER_OCCUPANCY:
      return answer_of(cluster_occupancy(cu_, objects_, command.getClusterOccupancy()));
    case wire::Command::CREATE_VIEW:
      return answer_of(create_view(cu_, objects_, memory_, command.getCreateView()));
    case wire::Command::BUILD_GRAPH:
      build_graph(cu_, objects_, command.getBuildGraph(),
                  [this](wire::Command::Reader node, CUstream stream) { enqueue(node, stream); });
      break;
    case wire::Command::SYNCHRONIZE:
      synchronize(request);
      return std::nullopt;
    case wire::Command::ADD_MIRROR:
      mirrors_.add(command.getAddMirror());
      break;
    case wire::Command::MERGE_CHANGES:
      mirrors_.merge(request.data);
      break;
    case wire::Command::COLLECT_CHANGES:
      connection_->reply(request.sequence, mirrors_.collect());
      return std::nullopt;
    default:
      enqueue(command, request.stream);
  }
  return Answer{};
}

void Executor::enqueue(wire::Command::Reader command, CUstream stream) {
  switch (command.which()) {
    case wire::Command::NOTHING:
      return;
    case wire::Command::LAUNCH:
      return launch(cu_, objects_, command.getLaunch(), stream);
    case wire::Command::COPY:
      return transfers_.copy(command.getCopy(), stream);
    case wire::Command::FILL:
      return transfers_.fill(command.getFill(), stream);
    default:
      throw CudaError(CUDA_ERROR_NOT_SUPPORTED, "the server does not know this command. Update dscudad");
  }
}

void Executor::download(const Request& request) {
  const auto command = request.command.getDownload();
  const bool synchronizes = command.getSynchronizes();
  if (Transfers::is_striped(command)) {
    transfers_.download_striped(command, request.stream, *connection_, request.sequence);
    completions_.poll();
    return conclude(request.sequence, CUDA_SUCCESS, synchronizes, [] { return Bytes{}; });
  }
  Staging::Lease lease = transfers_.start_download(command, request.stream);
  completions_.after_stream(
      ObjectId{request.command.getStream()}, request.stream,
      [this, sequence = request.sequence, synchronizes, bytes = lease.bytes](CUresult status) {
        conclude(sequence, status, synchronizes, [bytes] { return Bytes(bytes); });
      },
      std::move(lease.hold));
}

void Executor::synchronize(const Request& request) {
  const auto command = request.command.getSynchronize();
  const auto finish = [this, sequence = request.sequence, collect = command.getCollect()](CUresult status) {
    conclude(sequence, status, true, [&] { return collect ? mirrors_.collect() : Bytes{}; });
  };
  Owned<CUevent> event;
  if (command.isEvent()) {
    event = std::static_pointer_cast<CUevent_st>(objects_.share(ObjectId{command.getEvent()}, Kind::event));
  }
  if (command.getOnlyAsk()) {
    const CUresult status = event ? cu_.cuEventQuery(event.get()) : cu_.cuStreamQuery(request.stream);
    completions_.poll();
    if (status != CUDA_ERROR_NOT_READY) {  // Flushes device printf.
      event ? cu_.cuEventSynchronize(event.get()) : cu_.cuStreamSynchronize(request.stream);
    }
    finish(status);
  } else if (event) {
    completions_.after_event(std::move(event), finish);
  } else if (command.isDevice()) {
    completions_.after_device(finish);
  } else {
    completions_.after_stream(ObjectId{request.command.getStream()}, request.stream, finish);
  }
}

void Executor::conclude(std::uint64_t sequence, CUresult status, bool synchronizes,
                        const std::function<Bytes()>& answer) {
  try {
    check(status);
    if (synchronizes && deferred_) throw CudaError(*std::exchange(deferred_, std::nullopt));
    connection_->reply(sequence, answer());
  } catch (const CudaError& failure) {
    connection_->reply(sequence, failure);
  }
}

void Executor::defer(std::string_view call, const CudaError& failure) {
  if (deferred_) return;
  deferred_.emplace(failure.status(),
                    *failure.what()
                        ? failure.what()
                        : fmt::format("an earlier, queued command ({}) failed on the server with {}", call,
                                      backend_.status_name(failure.status())));
}

}  // namespace dscuda::server
