#include "tests/scheduler/simulated_gpu.h"

#include <cmath>
#include <utility>

namespace dscuda::test {
namespace {

constexpr Ms kStep = 0.005;

}  // namespace

SimulatedGpu::SimulatedGpu(Hardware hardware, std::function<Drawing(Ms)> donor, std::size_t guests)
    : hardware_(hardware), donor_(std::move(donor)), contexts_(guests + 1) {}

void SimulatedGpu::run_until(Ms time) {
  while (now_ < time) step();
}

void SimulatedGpu::cut_short(std::size_t guest) {
  if (has_work(guest)) contexts_[guest + 1].queue.front().left = 0;
}

void SimulatedGpu::step_donor() {
  std::deque<Item>& queue = contexts_[0].queue;
  if (!queue.empty() || now_ < submit_at_) return;
  if (!in_frame_) {
    drawing_ = donor_(now_);
    in_frame_ = drawing_.work > 0;
    if (in_frame_) {
      queue.push_back({drawing_.work + drawing_.spread * (2 * uniform() - 1)});
      encore_ = drawing_.encore;
      return;
    }
    submit_at_ = due_ = now_ + 1;
  } else if (encore_ > 0) {
    submit_at_ = now_ + 1;
    encore_ = -encore_;
  } else if (encore_ < 0) {
    queue.push_back({-std::exchange(encore_, 0)});
  } else {
    const Ms period = 1000 / drawing_.fps;
    const int refreshes = static_cast<int>(std::ceil((now_ - due_) / period));
    frames_.push_back({due_, now_ - due_, refreshes});
    due_ = drawing_.steady ? due_ + refreshes * period
                           : now_ + 2 * uniform() * std::max(period - drawing_.work, 0.0);
    submit_at_ = due_ + (drawing_.steady ? 0.06 + drawing_.lateness * uniform() : 0);
    in_frame_ = false;
  }
}

void SimulatedGpu::step() {
  step_donor();
  now_ += kStep;
  if (now_ < switched_at_) return;
  const auto time_slice = [&] { return current_ == 0 ? hardware_.donor_time_slice : hardware_.time_slice; };
  Context& context = contexts_[current_];
  const bool busy = context.wants_gpu(), expired = now_ > slice_ends_;
  for (Mark* probe : std::exchange(context.probes, {})) probe->reached = now_;
  for (Ms budget = kStep; !context.queue.empty() && budget > 0;) {
    Item& item = context.queue.front();
    budget = -(item.left -= budget);
    if (budget < 0) break;
    if (item.mark) item.mark->reached = now_;
    context.queue.pop_front();
  }
  if (busy && !expired) return;
  for (std::size_t i = 1; i < contexts_.size(); ++i) {
    const std::size_t next = (current_ + i) % contexts_.size();
    if (!contexts_[next].wants_gpu()) continue;
    current_ = next;
    switched_at_ = now_ + hardware_.context_switch;
    break;
  }
  slice_ends_ = std::max(now_, switched_at_) + time_slice();
}

}  // namespace dscuda::test
