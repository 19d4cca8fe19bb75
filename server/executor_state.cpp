// The executor's part in replicas and moves: it keeps a tracked job's regions in step with its objects,
// and runs the commands on them.
#include "server/executor.h"
#include "server/forwarded.h"

namespace dscuda::server {
namespace {

constexpr unsigned kMaxSelfTests = 1024;
constexpr std::size_t kMaxLooseStateBytes = protocol::kMaxCommandBytes;

template <class T>
Answer answer_of_all(const std::vector<T>& values) {
  const Bytes bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

}  // namespace

CUresult Executor::settle() {
  const CUresult status = cu_.cuCtxSynchronize();
  completions_.poll();
  return status;
}

bool Executor::has_state() const {
  for (const Kind kind : {Kind::memory, Kind::mapping, Kind::module, Kind::array, Kind::mipmap}) {
    if (!objects_.ids_of(kind).empty()) return true;
  }
  return false;
}

void Executor::track(wire::Track::Reader command) {
  if (tracked() || has_state())
    throw CudaError(CUDA_ERROR_ILLEGAL_STATE, "track must come once, before any memory or module");
  state_.start(command.getLight() ? Tracking::light : Tracking::full);
  if (faults_) faults_->reseed(command.getReplica());
}

void Executor::add_tracked(ObjectId id, const std::function<Tracked()>& make) {
  try {
    state_.add(id, make());
  } catch (const CudaError&) {
    objects_.release(id);
    throw;
  }
}

void Executor::track_creation(wire::Command::Reader command) {
  if (command.isCreateMemory()) {
    const ObjectId id{command.getCreateMemory().getId()};
    add_tracked(id, [&] {
      return track_memory(backend_, memory_.physical(id, Kind::memory), command.getCreateMemory().getBytes(),
                          0);
    });
  } else if (command.isMapMemory()) {
    const auto mapping = command.getMapMemory();
    const ObjectId id{mapping.getId()};
    if (mapping.getMemory() != 0) return state_.keep_for(id, ObjectId{mapping.getMemory()});
    add_tracked(id, [&] {
      return track_memory(backend_, memory_.physical(id, Kind::mapping), mapping.getRange().getBytes(),
                          mapping.getRange().getAddress());
    });
  } else if (command.isAddMirror()) {
    const ObjectId id{command.getAddMirror().getId()};
    add_tracked(
        id, [&] { return track_buffer(mirrors_.twin_of(id), command.getAddMirror().getRange().getBytes()); });
  } else if (command.isCall()) {
    const std::optional<Kind> kind = array_made_by(command.getCall());
    if (!kind) return;
    const auto id = argument_of<ObjectId>(command.getCall(), 0);
    add_tracked(id, [&] { return track_array(cu_, objects_.share(id, *kind), *kind); });
  }
}

Answer Executor::track_exactly(ObjectId module, Bytes image) {
  protocol::Outgoing<wire::ModuleInfo> info;
  add_tracked(module, [&] {
    Tracked object = track_module_exactly(backend_, *kernels_, objects_.share(module, Kind::module), image);
    info->setHiddenState(object->module_state()->hidden);
    return object;
  });
  return answer_of_message(info.builder());
}

void Executor::zero(wire::Range::Reader range) {
  const CUdeviceptr start = memory_.resolve(DevicePtr{range.getAddress()}, range.getBytes());
  check(cu_.cuMemsetD8Async(start, 0, range.getBytes(), kernels_->stream()));
  kernels_->finish();
}

Answer Executor::run_on_state(const Request& request) {
  const wire::Command::Reader command = request.command;
  if (!tracked()) throw CudaError(CUDA_ERROR_ILLEGAL_STATE, "this command needs track first");
  switch (command.which()) {
    case wire::Command::MUTE:
      settle();  // What earlier work prints belongs to the earlier setting, even if that work failed.
      replaying_ = command.getMute();
      libraries_.take_loss();
      connection_->set_muted(command.getMute() || (member_ && member_->is_helper()));
      return {};
    case wire::Command::ALIAS_VARIABLE: {
      const ObjectId id{command.getAliasVariable().getVariable()};
      const Variable target = protocol::in_variable(DevicePtr{raw(id)})
                                  ? *objects_.get<Variable*>(id, Kind::variable)
                                  : Variable{*objects_.get<CUtexObject*>(id, Kind::view), 0};
      aliases_.add(id, target, command.getAliasVariable().getAddress());
      return {};
    }
    case wire::Command::DIGEST_STATE:
      return digest_state(command.getDigestState());
    case wire::Command::SAVE_STATE:
      if (const CUresult status = settle(); status != CUDA_SUCCESS) {
        state_.drop(command.getSaveState());
        check(status);
      }
      state_.save(command.getSaveState());
      saved_failures_[command.getSaveState()] = deferred_;
      saved_tallies_[command.getSaveState()] = tally_;
      return {};
    case wire::Command::RESTORE_STATE:
      check(settle());
      state_.restore(command.getRestoreState());
      deferred_ = saved_failures_[command.getRestoreState()];
      tally_.rewind_to(saved_tallies_[command.getRestoreState()]);
      return {};
    case wire::Command::DROP_STATE:
      state_.drop(command.getDropState());
      return {};
    case wire::Command::READ_STATE:
      check(settle());
      return state_.read(command.getReadState());
    case wire::Command::WRITE_STATE: {
      const Answer data = request.data.read_all(JobState::kMaxChunksAtOnce * digest::kChunkBytes);
      check(settle());
      state_.write(command.getWriteState(), data);
      return {};
    }
    case wire::Command::PULL_STATE:
      check(settle());
      return pull_.run(command.getPullState());
    case wire::Command::READ_LOOSE_STATE:
      return read_loose_state();
    case wire::Command::WRITE_LOOSE_STATE:
      write_loose_state(request.data);
      return {};
    default:
      return self_test(command.getSelfTest());
  }
}

Answer Executor::digest_state(wire::DigestState::Reader command) {
  check(settle());
  // All replicas would agree on a state that lacks the work which failed.
  require(!replaying_ || !libraries_.take_loss(), CUDA_ERROR_ILLEGAL_STATE);
  const std::vector<digest::ChunkDigest> chunks = state_.digests(command.getExcept());
  if (command.getEachChunk()) return answer_of_all(chunks);
  std::uint64_t sum = 0;
  for (const digest::ChunkDigest& chunk : chunks) sum += digest::of_chunk(chunk);
  return answer_of(sum);
}

Answer Executor::read_loose_state() {
  check(settle());
  protocol::Outgoing<wire::LooseState> loose;
  const std::string of_libraries = libraries_.obstacle();
  loose->setObstacle(of_libraries.empty() ? state_.obstacle(objects_) : of_libraries);
  if (deferred_) {
    loose->setFailureStatus(deferred_->status());
    loose->setFailureMessage(deferred_->what());
  }
  event_times_.read(loose.root());
  tally_.write(loose->initLaunches());
  return answer_of_message(loose.builder());
}

void Executor::write_loose_state(CommandData& data) {
  const Answer bytes = data.read_all(kMaxLooseStateBytes);
  check(settle());
  try {
    Bytes rest = bytes;
    protocol::IncomingMessage message(rest);
    const auto loose = message.root<wire::LooseState>();
    require(loose.getFailureStatus() >= 0 && loose.getFailureStatus() <= CUDA_ERROR_UNKNOWN);
    event_times_.write(loose);
    tally_.read(loose.getLaunches());
    if (loose.getFailureStatus() != 0) {
      deferred_.emplace(static_cast<CUresult>(loose.getFailureStatus()), loose.getFailureMessage());
    }
  } catch (const kj::Exception&) {
    throw CudaError(CUDA_ERROR_INVALID_VALUE, "the data of writeLooseState is no LooseState");
  }
}

Answer Executor::self_test(unsigned launches) {
  require(launches <= kMaxSelfTests);
  check(settle());
  std::vector<std::uint64_t> results = kernels_->self_test(launches);
  if (faults_) {
    for (std::uint64_t& result : results) faults_->after_self_test(result);
  }
  Answer answer = answer_of_all(results);
  damage_for(answer.size()).apply(answer);
  return answer;
}

}  // namespace dscuda::server
