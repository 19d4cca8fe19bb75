#include "server/executor.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "common/calls/command_traits.h"
#include "common/protocol/spin.h"
#include "server/final_failure.h"
#include "server/forwarded.h"
#include "server/graphs.h"
#include "server/launches.h"

namespace dscuda::server {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::chrono::nanoseconds kPacerTick{static_cast<std::int64_t>(pacing::Pacer::kTick * 1e6)};

// How long to wait for a command before looking at the device again. Past the time for spinning,
// a long kernel is noticed about 1% late and costs almost no CPU.
std::chrono::nanoseconds patience(bool device_awaited, std::chrono::nanoseconds quiet_for) {
  using protocol::affordable_spin;
  if (quiet_for < affordable_spin(device_awaited ? protocol::kSpinForDevice : protocol::kSpinForCommand))
    return 0ns;
  if (!device_awaited) return 1h;
  return std::clamp<std::chrono::nanoseconds>(quiet_for / 64, 20us, 2ms);
}

std::uint64_t sum_of_words(Bytes words) {
  const auto* first = reinterpret_cast<const std::uint64_t*>(words.data());
  return std::accumulate(first, first + words.size() / sizeof *first, std::uint64_t{0});
}

}  // namespace

Executor::Executor(const Backend& backend, Faults* faults, const Share& share)
    : backend_(backend),
      cu_(backend.driver()),
      faults_(faults),
      memory_(backend, objects_),
      completions_(cu_, backend.context()),
      paced_(share.settings.paced ? std::make_unique<PacedQueue>(backend, completions_, share) : nullptr),
      transfers_(backend, objects_, memory_, completions_, courtesy()),
      mirrors_(backend, objects_, memory_),
      views_(backend, objects_, memory_, backend.emulated()),
      event_times_(cu_, objects_),
      libraries_(backend, memory_),
      kernels_(backend, courtesy()),
      state_(backend, kernels_),
      pull_(backend, kernels_, state_),
      peers_(backend, state_) {
  if (paced_ || share.settings.max_slice_blocks) {
    scheduler_.emplace(backend, objects_, completions_, tally_, paced_ ? &paced_->pacer() : nullptr,
                       share.settings.max_slice_blocks);
  }
}

void Executor::serve(Connection& connection, ModuleCache cache) {
  connection_ = &connection;
  modules_.emplace(cu_, objects_, std::move(cache));
  if (scheduler_) connection.report(tally_);
  if (faults_) connection.warn(faults_->warning());
  for (auto last_active = Clock::now();;) {
    if (completions_.awaited() && completions_.poll()) last_active = Clock::now();
    std::chrono::nanoseconds wait = patience(completions_.awaited(), Clock::now() - last_active);
    if (paced_ && paced_->pacer().wants_ticks()) {
      paced_->pacer().tick();
      wait = std::min(wait, kPacerTick);
    }
    if (connection.readable(wait)) {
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
    const auto step = [&] { run({command, ++sequence_, data}); };
    paced_ ? paced_->lookout().oversee(command, step) : step();
  }
}

template <class Step>
auto Executor::with_room(const Step& step) {
  JobState::Room room;
  try {
    return step();
  } catch (const CudaError& failure) {
    if (failure.status() != CUDA_ERROR_OUT_OF_MEMORY) throw;
    const bool had_base = member_ && member_->give_up_base();
    room = state_.make_room();
    room.made |= had_base;
    if (!room.made || dynamic_cast<const FinalFailure*>(&failure)) throw;
  }
  return step();
}

void Executor::run(Request request) {
  const wire::Command::Reader command = request.command;
  try {
    request.stream = objects_.get<CUstream>(ObjectId{command.getStream()}, Kind::stream);
    const auto attempt = [&]() -> std::optional<Answer> {
      if (member_ && !member_->admit(command)) return Answer{};
      std::optional<Answer> answer = dispatch(request);
      if (tracked()) track_creation(command);
      return answer;
    };
    // Data can be read only once, a download may have begun to answer, and loading makes room by itself.
    const bool repeatable = request.data.size() == 0 && !command.isDownload() && !command.isLoadModule();
    const std::optional<Answer> answer = repeatable ? with_room(attempt) : attempt();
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
      return call(command.getCall());
    case wire::Command::RELEASE:
      release(ObjectId{command.getRelease()});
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
    case wire::Command::REUSE:
      if (tracked_in_full()) zero(command.getReuse());
      break;
    case wire::Command::UPLOAD:
      transfers_.upload(command.getUpload(), ObjectId{command.getStream()}, request.stream, request.data,
                        &aliases_);
      break;
    case wire::Command::DOWNLOAD:
      download(request);
      return std::nullopt;
    case wire::Command::LOAD_MODULE:
      return load_module(request);
    case wire::Command::LINK:
      return modules_->link(command.getLink(), request.data);
    case wire::Command::FIND_FUNCTION:
      return find_function(command.getFindFunction());
    case wire::Command::FIND_VARIABLE:
      return modules_->find_variable(command.getFindVariable());
    case wire::Command::LAUNCH:
      run_launch(request);
      break;
    case wire::Command::COPY:
    case wire::Command::FILL:
      run_copy_or_fill(request);
      break;
    case wire::Command::CLUSTER_OCCUPANCY:
      return answer_of(cluster_occupancy(cu_, objects_, command.getClusterOccupancy()));
    case wire::Command::CREATE_VIEW:
      return answer_of(views_.create(command.getCreateView()));
    case wire::Command::BUILD_GRAPH:
      make_graph(command.getBuildGraph());
      break;
    case wire::Command::SYNCHRONIZE:
      synchronize(request);
      return std::nullopt;
    case wire::Command::ADD_MIRROR:
      mirrors_.add(command.getAddMirror());
      break;
    case wire::Command::MERGE_CHANGES:
      mirrors_.merge(request.data, aliases_);
      break;
    case wire::Command::COLLECT_CHANGES:
      if (tracked_in_full()) check(settle());
      connection_->reply(request.sequence, collect(command.getDigestOnly()));
      return std::nullopt;
    case wire::Command::TRACK:
      track(command.getTrack());
      break;
    case wire::Command::MUTE:
    case wire::Command::ALIAS_VARIABLE:
    case wire::Command::DIGEST_STATE:
    case wire::Command::SAVE_STATE:
    case wire::Command::RESTORE_STATE:
    case wire::Command::DROP_STATE:
    case wire::Command::READ_STATE:
    case wire::Command::WRITE_STATE:
    case wire::Command::SELF_TEST:
    case wire::Command::PULL_STATE:
    case wire::Command::READ_LOOSE_STATE:
    case wire::Command::WRITE_LOOSE_STATE:
      return run_on_state(request);
    case wire::Command::MEASURE_SPEED:
      return answer_of(measure_speed(backend_, courtesy()));
    case wire::Command::JOIN_SPLIT:
      join_split(command.getJoinSplit());
      break;
    case wire::Command::START_BASE:
    case wire::Command::COLLECT_WRITES:
    case wire::Command::RUN_RANGE:
      connection_->reply(request.sequence, run_step(command));
      return std::nullopt;
    case wire::Command::APPLY_WRITES:
      member().apply_writes(command.getApplyWrites().getEpoch(), request.data,
                            [this](const auto& step) { with_room(step); });
      break;
    case wire::Command::READ_LAUNCH_TIMES:
      return member().timed().take_ended();
    case wire::Command::OPEN_LIBRARY:
      return libraries_.open(command.getOpenLibrary());
    case wire::Command::LIBRARY_WORK:
      run_library_work(request);
      break;
    case wire::Command::LIBRARY_READ:
      return read_from_library(request);
    case wire::Command::LIBRARY_QUERY:
      return libraries_.query(command.getLibraryQuery());
    default:
      enqueue(command, request.stream);
  }
  return Answer{};
}

void Executor::run_copy_or_fill(const Request& request) {
  const wire::Command::Reader command = request.command;
  if (!paced_) return enqueue(command, request.stream);
  const Transfers::Plan plan = command.isCopy() ? transfers_.plan(command.getCopy(), request.stream)
                                                : transfers_.plan(command.getFill(), request.stream);
  paced_->run(command.isCopy() ? PacedQueue::Pass::copy : PacedQueue::Pass::fill, request.stream, plan.bytes,
              plan.divisible, plan.queue);
}

void Executor::run_launch(const Request& request) {
  const auto command = request.command.getLaunch();
  const auto queue = [&] {
    if (!scheduler_ || !scheduler_->slices()) return enqueue(request.command, request.stream);
    scheduler_->launch(command, aliases_.translate(protocol::as_bytes(command.getArguments())),
                       ObjectId{request.command.getStream()});
  };
  if (member_ && command.getTimed()) {
    member_->timed().time(command.getFunction(), slicing::blocks_in(grid_of(command)), request.stream, queue);
  } else {
    queue();
  }
  if (faults_) faults_->after_launch(request.stream, memory_, objects_);
}

void Executor::make_graph(wire::BuildGraph::Reader command) {
  const Libraries::GraphParts parts(libraries_, command);
  build_graph(cu_, objects_, command, parts.held(),
              [this](wire::Command::Reader node, CUstream stream) { enqueue(node, stream); });
  if (scheduler_) scheduler_->note_graph(command);
}

Answer Executor::call(wire::Call::Reader command) {
  if (array_made_by(command)) views_.note_array();
  const auto forward = [&] { return run_forwarded(backend_, objects_, memory_, command, &event_times_); };
  Answer answer = scheduler_ ? scheduler_->call(command, forward) : forward();
  if (faults_ && command.getId() == calls::cuGraphLaunch::kId) {
    const auto stream = argument_of<ObjectId>(command, 1);
    faults_->after_launch(objects_.get<CUstream>(stream, Kind::stream), memory_, objects_);
  }
  return answer;
}

void Executor::release(ObjectId id) {
  state_.release(id);
  aliases_.release(id);
  event_times_.forget(id);
  libraries_.release(id, static_cast<CUstream>(objects_.find_if(id, Kind::stream)));
  if (scheduler_) scheduler_->release(id);
  if (member_) member_->release(id);
  objects_.release(id);
}

Answer Executor::load_module(const Request& request) {
  const auto command = request.command.getLoadModule();
  const ObjectId id{command.getId()};
  std::vector<std::byte> image = modules_->fetch(command, request.data);
  Answer answer = with_room([&] {
    if (scheduler_) {
      scheduler_->load(*modules_, id, image, request.data.size() != 0,
                       member_ ? member_->is_exact() : tracked_in_full());
    } else {
      modules_->load(id, image, request.data.size() != 0);
    }
    tally_.note_module(id);
    return tracked_in_full() ? track_exactly(id, image) : Answer{};
  });
  if (member_) member_->add_module(id, modules_->cache(), image);
  if (state_.tracking() == Tracking::light) {
    add_tracked(id, [&] {
      return track_module(backend_, objects_.share(id, Kind::module),
                          modules_->keep(command, std::move(image)));
    });
  }
  return answer;
}

Answer Executor::find_function(wire::FindSymbol::Reader command) {
  if (!scheduler_) return modules_->find_function(command);
  const Answer info = scheduler_->find_function(*modules_, command);
  return member_ ? member_->add_verdict(command, info) : info;
}

void Executor::enqueue(wire::Command::Reader command, CUstream stream) {
  switch (command.which()) {
    case wire::Command::NOTHING:
      return;
    case wire::Command::LAUNCH:
      return launch(cu_, objects_, command.getLaunch(),
                    aliases_.translate(protocol::as_bytes(command.getLaunch().getArguments())), stream);
    case wire::Command::COPY:
      return transfers_.plan(command.getCopy(), stream).queue_whole();
    case wire::Command::FILL:
      return transfers_.plan(command.getFill(), stream).queue_whole();
    case wire::Command::LIBRARY_WORK:
      return libraries_.work(command.getLibraryWork(), stream);
    default:
      throw CudaError(CUDA_ERROR_NOT_SUPPORTED, "the server does not know this command. Update dscudad");
  }
}

void Executor::download(const Request& request) {
  const auto command = request.command.getDownload();
  const bool synchronizes = command.getSynchronizes();
  const bool digest_only = request.command.getDigestOnly();
  const std::size_t size = Transfers::size_of(command);
  if (!digest_only && protocol::carriage_for(size) == protocol::Carriage::striped) {
    transfers_.download_striped(command, request.stream, *connection_, request.sequence, damage_for(size));
    completions_.poll();
    return conclude(request.sequence, CUDA_SUCCESS, synchronizes, [] { return Bytes{}; });
  }
  const bool in_parts = digest_only && Transfers::is_long_row(command);
  Staging::Lease lease;
  const auto start = [&](auto...) {
    lease = in_parts ? transfers_.start_digest(command, request.stream, *kernels_)
                     : transfers_.start_download(command, request.stream);
  };
  (in_parts && paced_) ? paced_->run(PacedQueue::Pass::digest, request.stream, size, false, start) : start();
  completions_.after_stream(
      ObjectId{request.command.getStream()}, request.stream,
      [this, sequence = request.sequence, synchronizes, digest_only, in_parts, bytes = lease.bytes,
       damage = damage_for(digest_only ? sizeof(std::uint64_t) : size)](CUresult status) {
        std::uint64_t sum = 0;
        if (digest_only) sum = in_parts ? sum_of_words(bytes) : digest::of_bytes(bytes.data(), bytes.size());
        const MutableBytes answer = digest_only ? std::as_writable_bytes(std::span(&sum, 1)) : bytes;
        damage.apply(answer);
        conclude(sequence, status, synchronizes, [answer] { return Bytes(answer); });
      },
      std::move(lease.hold));
}

Bytes Executor::collect(bool digest_only) {
  if (tracked_in_full()) check(cu_.cuCtxSynchronize());
  const MutableBytes changes = tracked_in_full() ? mirrors_.collect_in_order() : mirrors_.collect();
  aliases_.widen_collected(
      {reinterpret_cast<mirror::PageChange*>(changes.data()), changes.size() / sizeof(mirror::PageChange)});
  if (!digest_only) {
    if (faults_) faults_->damage_changes(changes);
    return changes;
  }
  changes_digest_ = digest::of_bytes(changes.data(), changes.size());
  const MutableBytes answer = std::as_writable_bytes(std::span(&changes_digest_, 1));
  if (!changes.empty()) damage_for(answer.size()).apply(answer);
  return answer;
}

void Executor::synchronize(const Request& request) {
  const auto command = request.command.getSynchronize();
  const auto finish = [this, sequence = request.sequence, collects = command.getCollect(),
                       reports = !command.getKeepFailure(),
                       digest_only = request.command.getDigestOnly()](CUresult status) {
    conclude(sequence, status, reports, [&] { return collects ? collect(digest_only) : Bytes{}; });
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
  } else if (tracked_in_full() && command.getCollect()) {
    finish(settle());  // Later commands must not get in before the changes are collected.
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
  if (paced_) {
    paced_->pacer().catch_up();
    tally_.add_yielded(paced_->pacer().take_yielded());
  }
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
