#include "client/replica/group.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "common/base/error.h"
#include "common/base/notice.h"
#include "common/digest/digest.h"

namespace dscuda::client {
namespace {

using digest::ChunkDigest;

constexpr std::size_t kChunksAtOnce = 64;
constexpr int kCopyAttempts = 16;
constexpr std::uint32_t kSelfTestLaunches = 128;

std::shared_ptr<Completion> ask_one(Replica& replica, Command& command, Bytes data = {}) {
  auto completion = std::make_shared<Completion>();
  replica.device->call(command, data, completion);
  return completion;
}

const Completion& succeeded(const std::shared_ptr<Completion>& completion) {
  if (completion->status != CUDA_SUCCESS) throw CudaError(completion->status, completion->message);
  return *completion;
}

template <class T>
std::vector<T> answer_as(const Completion& completion) {
  std::vector<T> values(completion.answer.size() / sizeof(T));
  if (!values.empty()) std::memcpy(values.data(), completion.answer.data(), values.size() * sizeof(T));
  return values;
}

void describe_digest(Command& command, const std::vector<ObjectId>& except, bool each_chunk) {
  auto request = command->initDigestState();
  request.setEachChunk(each_chunk);
  auto ids = request.initExcept(except.size());
  for (unsigned i = 0; i < except.size(); ++i) ids.set(i, raw(except[i]));
}

std::shared_ptr<Completion> chunk_digests(Replica& replica, const std::vector<ObjectId>& except) {
  Command command;
  describe_digest(command, except, true);
  return ask_one(replica, command);
}

void name_chunks(capnp::List<wire::ChunkName>::Builder names, std::span<const ChunkDigest> chunks) {
  for (unsigned i = 0; i < chunks.size(); ++i) {
    names[i].setRegion(chunks[i].region);
    names[i].setIndex(chunks[i].index);
  }
}

std::vector<ChunkDigest> differing(const std::vector<ChunkDigest>& wanted,
                                   const std::vector<ChunkDigest>& found) {
  const auto same_place = [](const ChunkDigest& a, const ChunkDigest& b) {
    return a.region == b.region && a.index == b.index && a.bytes == b.bytes;
  };
  if (!std::equal(wanted.begin(), wanted.end(), found.begin(), found.end(), same_place)) {
    throw CudaError(CUDA_ERROR_NOT_SUPPORTED, "its modules have other variables");
  }
  std::vector<ChunkDigest> chunks;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i].digest != found[i].digest) chunks.push_back(wanted[i]);
  }
  return chunks;
}

}  // namespace

void give_up(const std::string& why) { throw CudaError(CUDA_ERROR_ECC_UNCORRECTABLE, why); }

Group::Group(std::vector<Replica> replicas, Report& report, std::atomic<unsigned>& count)
    : configured_(replicas.size()), report_(report), count_(count) {
  for (Replica& each : replicas)
    start_server(*replicas_.emplace_back(std::make_shared<Replica>(std::move(each))));
  count_ = size();
  set_muted(false);
}

void Group::start_server(Replica& replica) {
  if (replica.device) replica.device->close();  // First, so that its memory is free for the new one.
  replica.device = replica.offer.connect();
  Command track;
  track->initTrack().setReplica(servers_started_++);
  replica.device->submit(track, {}, nullptr);
  Command mute;
  mute->setMute(true);
  replica.device->submit(mute, {}, nullptr);
}

std::string Group::names() const {
  std::string text;
  for (const ReplicaPtr& each : replicas_) text += (text.empty() ? "" : ",") + each->name;
  return text;
}

bool Group::models_differ() const {
  const GpuDescription& first = leader()->offer.description;
  return std::any_of(replicas_.begin(), replicas_.end(), [&](const ReplicaPtr& each) {
    return each->offer.description.name != first.name ||
           each->offer.description.driver_version != first.driver_version;
  });
}

void Group::post(Command& command, Bytes data) {
  for (const ReplicaPtr& each : replicas_) each->device->submit(command, data, nullptr);
}

std::vector<std::shared_ptr<Completion>> Group::ask(Command& command, Bytes data) {
  std::vector<std::shared_ptr<Completion>> answers;
  ++report_.round_trips;
  for (const ReplicaPtr& each : replicas_) {
    if (command->isLoadModule()) {  // Only `call` tries the server's cache.
      answers.push_back(ask_one(*each, command, data));
      continue;
    }
    each->device->submit(command, data, answers.emplace_back(std::make_shared<Completion>()));
    each->device->flush();
  }
  for (std::size_t i = 0; i < size(); ++i) replicas_[i]->device->wait(*answers[i]);
  return answers;
}

void Group::release(ObjectId id) {
  Command command;
  command->setRelease(raw(id));
  post(command);
  objects_.release(id);
}

void Group::set_muted(bool muted) {
  Command command;
  command->setMute(muted_ = muted);
  leader()->device->submit(command, {}, nullptr);
}

std::vector<Result> Group::states(const std::vector<ObjectId>& except) {
  Command command;
  describe_digest(command, except, false);
  std::vector<Result> results;
  for (const auto& answer : ask(command)) {
    results.push_back(
        {answer->status, answer->status == CUDA_SUCCESS ? answer_as<std::uint64_t>(*answer).at(0) : 0});
  }
  return results;
}

CUresult Group::save(Replica& replica, std::uint8_t slot) {
  Command command;
  command->setSaveState(slot);
  return ask_one(replica, command)->status;
}

void Group::save_checkpoint() {
  Command command;
  command->setSaveState(kCheckpointSlot);
  const auto answers = ask(command);
  for (std::size_t i = 0; i < size(); ++i) {
    if (answers[i]->status != CUDA_ERROR_OUT_OF_MEMORY)
      continue;  // Any other failure shows at the next comparison.
    throw CudaError(CUDA_ERROR_OUT_OF_MEMORY,
                    fmt::format("{} has no room for a checkpoint, on its GPU or in its host's memory. With "
                                "DSCUDA_AUTOVERB=0, replicas detect faults without one",
                                replicas_[i]->name));
  }
}

CUresult Group::restore(Replica& replica, std::uint8_t slot) {
  Command command;
  command->setRestoreState(slot);
  return ask_one(replica, command)->status;
}

void Group::copy_state(const ReplicaPtr& from, const ReplicaPtr& to, const std::vector<ObjectId>& except) {
  try {
    try_copy_state(*from, *to, except);
  } catch (const std::runtime_error& error) {
    if (const auto loss = from->device->loss()) throw CudaError(*loss);
    retire(to, fmt::format("it cannot be given the state of {} ({})", from->name,
                           *error.what() ? error.what() : "a CUDA error"));
  }
}

void Group::try_copy_state(Replica& from, Replica& to, const std::vector<ObjectId>& except) {
  const auto wanted = answer_as<ChunkDigest>(succeeded(chunk_digests(from, except)));
  if (chunk_digests(to, except)->status != CUDA_SUCCESS) {
    start_server(to);
    objects_.rebuild_on(*to.device);
    // The new server's events were never recorded, so it should not be the one that times them.
    std::stable_partition(replicas_.begin(), replicas_.end(),
                          [&](const ReplicaPtr& each) { return each.get() != &to; });
    set_muted(muted_);
  }
  for (int attempt = 0; attempt < kCopyAttempts; ++attempt) {
    const auto chunks = differing(wanted, answer_as<ChunkDigest>(succeeded(chunk_digests(to, except))));
    if (chunks.empty()) return;
    for (std::span<const ChunkDigest> rest = chunks; !rest.empty();) {
      const auto some = rest.first(std::min(rest.size(), kChunksAtOnce));
      rest = rest.subspan(some.size());
      Command read;
      Command write;
      name_chunks(read->initReadState(some.size()), some);
      name_chunks(write->initWriteState(some.size()), some);
      const auto bytes = ask_one(from, read);
      succeeded(ask_one(to, write, succeeded(bytes).answer));
    }
  }
  throw CudaError(CUDA_ERROR_ECC_UNCORRECTABLE, "its memory does not keep what is written to it");
}

bool Group::passes_self_test(Replica& replica) {
  Command command;
  command->setSelfTest(kSelfTestLaunches);
  const auto results = answer_as<std::uint64_t>(*ask_one(replica, command));
  return std::count(results.begin(), results.end(), 0) == kSelfTestLaunches;
}

void Group::retire(const ReplicaPtr& replica, const std::string& why) {
  if (size() == 1)
    give_up(fmt::format("cannot settle a wrong result: {} is the last replica, and {}", replica->name, why));
  replica->retired = true;
  replica->device->close();
  std::erase_if(replicas_, [](const ReplicaPtr& each) { return each->retired; });
  count_ = size();
  ++report_.retired_replicas;
  set_muted(muted_);
  notify(NoticeLevel::warning, fmt::format("retired the replica {}: {}", replica->name, why));
  warn_if_reduced();
}

void Group::retire_lost() {
  for (const ReplicaPtr& each : std::vector(replicas_)) {
    const auto loss = each->device->loss();
    if (loss && size() == 1) throw CudaError(*loss);
    if (loss) retire(each, "its server was lost");
  }
}

void Group::warn_if_reduced() const {
  if (size() == configured_) return;
  notify(NoticeLevel::warning,
         fmt::format("redundancy is reduced to {} of {} replicas ({}){}", size(), configured_, names(),
                     size() == 1 ? ", so results are not being checked" : ""));
}

void Group::close() {
  for (const ReplicaPtr& each : replicas_) each->device->close();
  count_ = configured_;
}

}  // namespace dscuda::client
