#include "client/gpu/link.h"

#include "common/base/sticky.h"
#include "common/protocol/limits.h"

namespace dscuda::client {
namespace {

constexpr std::size_t kMaxCachedAnswers = 16384;

}  // namespace

void Link::check_health() const {
  if (sticky_) throw CudaError(*sticky_);
  if (const auto loss = device_->loss()) throw CudaError(*loss);
}

void Link::post(Command& command, Bytes data) {
  check_health();
  device_->submit(command, data, nullptr);
}

void Link::start(Command& command, std::shared_ptr<Completion> completion) {
  check_health();
  device_->submit(command, {}, std::move(completion));
}

void Link::release(ObjectId id) noexcept {
  if (id == ObjectId::none || !healthy()) return;
  Command command;
  command->setRelease(raw(id));
  device_->submit(command, {}, nullptr);
}

void Link::post_large(Command& command, Bytes data) {
  if (data.size() <= protocol::kMaxInlineBytes) return post(command, data);
  check_health();
  {
    const std::shared_ptr<Device> device = device_;
    const Unlocked unlocked(lock_);
    device->submit(command, data, nullptr);
  }
  check_health();
}

void Link::wait(Completion& completion) {
  if (!completion.done) {
    check_health();
    const std::shared_ptr<Device> device = device_;
    const Unlocked unlocked(lock_);
    device->wait(completion);
  }
  outcome(completion);
}

CUresult Link::ask(Command& command, const std::shared_ptr<Completion>& completion, Bytes data) {
  check_health();
  {
    const std::shared_ptr<Device> device = device_;
    const Unlocked unlocked(lock_);
    device->call(command, data, completion);
  }
  return outcome(*completion);
}

std::vector<std::byte> Link::ask(Command& command, Bytes data) {
  const auto completion = std::make_shared<Completion>();
  check(ask(command, completion, data));
  return std::move(completion->answer);
}

CUresult Link::outcome(const Completion& completion) {
  if (completion.status == CUDA_SUCCESS || completion.status == CUDA_ERROR_NOT_READY)
    return completion.status;
  if (!is_sticky(completion.status)) throw CudaError(completion.status, completion.message);
  if (!sticky_) sticky_.emplace(completion.status);
  throw CudaError(completion.status);
}

void Link::send_call(std::uint32_t id, calls::Mode mode, const Encoded& call) {
  const Bytes arguments = call.arguments.bytes();
  Command command;
  auto builder = command->initCall();
  builder.setId(id);
  builder.setArguments(protocol::as_data(arguments));
  if (mode == calls::Mode::queued) return post(command);

  check_health();
  const std::pair key(id, std::vector<std::byte>(arguments.begin(), arguments.end()));
  const auto cached = answers_.find(key);
  const std::vector<std::byte> answer = cached != answers_.end() ? cached->second : ask(command);
  if (mode == calls::Mode::cached) {
    if (answers_.size() >= kMaxCachedAnswers) answers_.clear();
    answers_.try_emplace(key, answer);
  }
  Bytes rest = answer;
  for (const MutableBytes output : call.outputs) {
    require(output.size() <= rest.size(), CUDA_ERROR_UNKNOWN);
    std::memcpy(output.data(), rest.data(), output.size());
    rest = rest.subspan(output.size());
  }
}

void Link::close() {
  sticky_.emplace(CUDA_ERROR_CONTEXT_IS_DESTROYED);
  if (device_) std::exchange(device_, nullptr)->close();
}

}  // namespace dscuda::client
