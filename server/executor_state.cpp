// The executor's part in serving replicas: it keeps a tracked job's regions in step with its objects,
// and runs the commands on them.
#include <cstring>

#include "server/executor.h"
#include "server/state/module_state.h"

namespace dscuda::server {
namespace {

constexpr unsigned kMaxSelfTests = 1024;
constexpr unsigned kMaxMipmapLevels = 32;

template <class T>
Answer answer_of_all(const std::vector<T>& values) {
  const Bytes bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

std::vector<CUarray> levels_of(const Driver& cu, CUmipmappedArray mipmap) {
  std::vector<CUarray> levels;
  for (CUarray level = nullptr; levels.size() < kMaxMipmapLevels; levels.push_back(level)) {
    const CUresult status = cu.cuMipmappedArrayGetLevel(&level, mipmap, levels.size());
    if (status == CUDA_ERROR_INVALID_VALUE && !levels.empty()) break;  // Past the last.
    check(status);
  }
  return levels;
}

}  // namespace

SystemKernels& Executor::kernels() {
  if (!kernels_) kernels_.emplace(backend_, backend_.emulated());
  return *kernels_;
}

CUresult Executor::settle() {
  const CUresult status = cu_.cuCtxSynchronize();
  completions_.poll();
  return status;
}

bool Executor::make_room(const CudaError& failure) {
  return failure.status() == CUDA_ERROR_OUT_OF_MEMORY && state_ && state_->move_snapshots_to_host();
}

void Executor::track(wire::Track::Reader command) {
  bool late = state_.has_value();
  for (const Kind kind : {Kind::memory, Kind::mapping, Kind::module, Kind::array, Kind::mipmap}) {
    late |= !objects_.ids_of(kind).empty();
  }
  if (late) throw CudaError(CUDA_ERROR_ILLEGAL_STATE, "track must come once, before any memory or module");
  state_.emplace(cu_, kernels());
  if (faults_) faults_->reseed(command.getReplica());
}

void Executor::add_region(ObjectId id, const std::function<std::unique_ptr<Region>()>& make) {
  try {
    if (std::unique_ptr<Region> region = make()) state_->add(id, std::move(region));
  } catch (const CudaError&) {
    objects_.release(id);
    throw;
  }
}

void Executor::track_creation(wire::Command::Reader command) {
  if (command.isCreateMemory()) {
    const ObjectId id{command.getCreateMemory().getId()};
    add_region(id, [&] {
      return make_memory_region(backend_, *objects_.get<CUmemGenericAllocationHandle*>(id, Kind::memory),
                                command.getCreateMemory().getBytes());
    });
  } else if (command.isMapMemory()) {
    const auto mapping = command.getMapMemory();
    const ObjectId id{mapping.getId()};
    if (mapping.getMemory() != 0) return state_->keep_for(id, ObjectId{mapping.getMemory()});
    add_region(id, [&] {
      return std::make_unique<Region>(mapping.getRange().getAddress(), mapping.getRange().getBytes());
    });
  } else if (command.isAddMirror()) {
    const ObjectId id{command.getAddMirror().getId()};
    add_region(id, [&] {
      return std::make_unique<Region>(mirrors_.twin_of(id), command.getAddMirror().getRange().getBytes());
    });
  } else if (command.isCall()) {
    const bool mipmap = command.getCall().getId() == calls::cuMipmappedArrayCreate::kId;
    if (!mipmap && command.getCall().getId() != calls::cuArray3DCreate::kId) return;
    ObjectId id{};  // The first argument of both.
    std::memcpy(&id, command.getCall().getArguments().begin(), sizeof id);
    add_region(id, [&] {
      return make_array_region(cu_, kernels(),
                               mipmap ? levels_of(cu_, objects_.get<CUmipmappedArray>(id, Kind::mipmap))
                                      : std::vector{objects_.get<CUarray>(id, Kind::array)});
    });
  }
}

Answer Executor::track_module(ObjectId id, Bytes image) {
  protocol::Outgoing<wire::ModuleInfo> info;
  add_region(id, [&]() -> std::unique_ptr<Region> {
    ModuleState module = inspect_module(backend_, objects_.get<CUmodule>(id, Kind::module), image);
    info->setHiddenState(module.hidden);
    if (module.variables.empty()) return nullptr;
    return make_module_region(cu_, kernels(), std::move(module.variables));
  });
  return answer_of_message(info.builder());
}

void Executor::zero(wire::Range::Reader range) {
  const CUdeviceptr start = memory_.resolve(DevicePtr{range.getAddress()}, range.getBytes());
  check(cu_.cuMemsetD8Async(start, 0, range.getBytes(), kernels().stream()));
  kernels().finish();
}

Answer Executor::run_on_state(const Request& request) {
  const wire::Command::Reader command = request.command;
  if (!state_) throw CudaError(CUDA_ERROR_ILLEGAL_STATE, "this command needs track first");
  switch (command.which()) {
    case wire::Command::MUTE:
      settle();  // What earlier work prints belongs to the earlier setting, even if that work failed.
      connection_->set_muted(command.getMute());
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
        state_->drop(command.getSaveState());
        check(status);
      }
      state_->save(command.getSaveState());
      saved_failures_[command.getSaveState()] = deferred_;
      return {};
    case wire::Command::RESTORE_STATE:
      check(settle());
      state_->restore(command.getRestoreState());
      deferred_ = saved_failures_[command.getRestoreState()];
      return {};
    case wire::Command::DROP_STATE:
      state_->drop(command.getDropState());
      return {};
    case wire::Command::READ_STATE:
      check(settle());
      return state_->read(command.getReadState());
    case wire::Command::WRITE_STATE: {
      const Answer data = request.data.read_all(JobState::kMaxChunksAtOnce * digest::kChunkBytes);
      check(settle());
      state_->write(command.getWriteState(), data);
      return {};
    }
    default:
      return self_test(command.getSelfTest());
  }
}

Answer Executor::digest_state(wire::DigestState::Reader command) {
  check(settle());
  const std::vector<digest::ChunkDigest> chunks = state_->digests(command.getExcept());
  if (command.getEachChunk()) return answer_of_all(chunks);
  std::uint64_t sum = 0;
  for (const digest::ChunkDigest& chunk : chunks) sum += digest::of_chunk(chunk);
  return answer_of(sum);
}

Answer Executor::self_test(unsigned launches) {
  require(launches <= kMaxSelfTests);
  check(settle());
  std::vector<std::uint64_t> results = kernels().self_test(launches);
  if (faults_) {
    for (std::uint64_t& result : results) faults_->after_self_test(result);
  }
  Answer answer = answer_of_all(results);
  damage_for(answer.size()).apply(answer);
  return answer;
}

}  // namespace dscuda::server
