#include "client/recovery/residence.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "client/recovery/rebuild.h"
#include "common/servers/text_file.h"

namespace dscuda::client {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstPatience = 100ms;
constexpr auto kRespite = 20ms;

std::string clause_for(CUresult status) {
  if (status == CUDA_ERROR_DEVICE_UNAVAILABLE) return "the job's server was lost";
  if (status == CUDA_ERROR_CONTEXT_IS_DESTROYED) return "the job has ended";
  return fmt::format("the job has failed with CUDA error {}", static_cast<int>(status));
}

}  // namespace

JobFailed::JobFailed(CUresult status) : Hopeless(clause_for(status)) {}

std::vector<std::byte> read_loose_state(Home& home) {
  Command command;
  command->setReadLooseState();
  try {
    return demand(home.remote, command);
  } catch (const CudaError& error) {
    if (error.status() != CUDA_ERROR_OUT_OF_MEMORY) throw JobFailed(error.status());
    throw Hopeless("the job's GPU has too little free memory to gather its arrays and variables");
  }
}

std::string obstacle_in(Bytes loose_state) {
  return printable(protocol::IncomingMessage(loose_state).root<wire::LooseState>().getObstacle().cStr(),
                   kKiB);
}

void write_loose_state(Home& home, Bytes loose_state) {
  Command command;
  command->setWriteLooseState();
  demand(home.remote, command, loose_state);
}

HomePtr Residence::home() const {
  const std::lock_guard lock(mutex_);
  return home_;
}

void Residence::move_in(const HomePtr& home) {
  HomePtr former = home;
  {
    const std::lock_guard lock(mutex_);
    std::swap(home_, former);
    ++changes_;
  }
  on_change_(home);
}

Residence::Rest Residence::bring_to_rest(const HomePtr& home, Clock::duration limit,
                                         const std::function<void()>& waiting) {
  const auto deadline = Clock::now() + limit;
  for (Clock::duration patience = kFirstPatience;; patience *= 2) {
    std::unique_lock<Gate> held = gate.shut();
    Command command;
    command->initSynchronize().setDevice();
    command->getSynchronize().setKeepFailure(true);
    const auto idle = std::make_shared<Completion>();
    home->remote.submit(command, {}, idle);
    // A sleep that is short beside the wait so far adds little to the pause.
    for (const auto start = Clock::now();
         !idle->done && Clock::now() < std::min(start + patience, deadline);) {
      std::this_thread::sleep_for(std::clamp<Clock::duration>((Clock::now() - start) / 64, 20us, 1ms));
      waiting();
    }
    if (idle->done && idle->status != CUDA_SUCCESS) throw JobFailed(idle->status);
    if (idle->done) return {std::move(held), Clock::now()};
    if (Clock::now() >= deadline) {
      throw Hopeless(fmt::format("its kernels were still running after {:.0f} s",
                                 std::chrono::duration<double>(limit).count()));
    }
    held.unlock();
    std::this_thread::sleep_for(kRespite);
  }
}

void Residence::end(const CudaError& reason) {
  std::unique_lock lock(mutex_);
  if (ended_) return;
  end_ = reason;
  ended_ = true;
  const auto in_care = std::exchange(in_care_, {});
  const HomePtr home = home_;
  lock.unlock();
  home->remote.close();
  for (const auto& [weak, stop] : in_care) {
    if (const auto thing = weak.lock()) stop(thing.get());
  }
}

std::optional<CudaError> Residence::loss() const {
  const std::lock_guard lock(mutex_);
  return ended_ ? end_ : home_->remote.loss();
}

void Residence::care_for(const HomePtr& other) {
  care_for(other, [](void* home) { static_cast<Home*>(home)->remote.close(); });
}

std::shared_ptr<peer::StateSource> Residence::read_from(const Home& source) {
  auto reader = std::make_shared<peer::StateSource>(source.remote.ticket().peer_access());
  care_for(reader, [](void* each) { static_cast<peer::StateSource*>(each)->shut_down(); });
  return reader;
}

void Residence::care_for(std::weak_ptr<void> thing, void (*stop)(void*)) {
  const std::lock_guard lock(mutex_);
  if (ended_) throw JobFailed(CUDA_ERROR_CONTEXT_IS_DESTROYED);
  std::erase_if(in_care_, [](const auto& each) { return each.first.expired(); });
  in_care_.emplace_back(std::move(thing), stop);
}

}  // namespace dscuda::client
