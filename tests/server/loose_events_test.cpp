// Event times that are carried from server to server.
#include <cmath>

#include "server/forwarded.h"
#include "tests/server/job.h"

namespace dscuda::test {
namespace {

using namespace server;

constexpr double kHour = 3.6e6;

// A driver whose clock the tests set.
double now = 0;
struct Stamp {
  bool timed;
  std::optional<double> time;
};
Stamp& stamp(CUevent event) { return *reinterpret_cast<Stamp*>(event); }

void use_the_tests_clock(Driver& cu) {
  cu.cuEventCreate = [](CUevent* event, unsigned flags) {
    *event = reinterpret_cast<CUevent>(new Stamp{(flags & CU_EVENT_DISABLE_TIMING) == 0, {}});
    return CUDA_SUCCESS;
  };
  cu.cuEventDestroy = [](CUevent event) {
    delete &stamp(event);
    return CUDA_SUCCESS;
  };
  cu.cuEventRecord = [](CUevent event, CUstream) {
    stamp(event).time = now;
    return CUDA_SUCCESS;
  };
  cu.cuEventSynchronize = [](CUevent) { return CUDA_SUCCESS; };
  cu.cuEventElapsedTime = [](float* milliseconds, CUevent start, CUevent end) {
    const Stamp from = stamp(start), to = stamp(end);
    if (!from.timed || !from.time || !to.timed || !to.time) return CUDA_ERROR_INVALID_HANDLE;
    *milliseconds = static_cast<float>(*to.time - *from.time);
    return CUDA_SUCCESS;
  };
}

// Has the events 1 to kEvents, of which the last keeps no time.
class Host {
 public:
  static constexpr std::uint64_t kEvents = 8;

  explicit Host(const Backend& backend) : backend_(backend) {
    for (std::uint64_t id = 1; id <= kEvents; ++id)
      call<calls::cuEventCreate>(id, id == kEvents ? CU_EVENT_DISABLE_TIMING : 0);
  }

  void record(std::uint64_t event) { call<calls::cuEventRecord>(event, 0); }
  float elapsed(std::uint64_t start, std::uint64_t end) {
    return Result{.data = call<calls::cuEventElapsedTime>(start, end)}.as<float>().at(0);
  }
  CUresult failure_of(std::uint64_t start, std::uint64_t end) {
    try {
      elapsed(start, end);
    } catch (const CudaError& error) {
      return error.status();
    }
    return CUDA_SUCCESS;
  }

  void release(ObjectId id) {
    times_.forget(id);
    objects_.release(id);
  }

  void write(wire::LooseState::Reader state) { times_.write(state); }
  std::unique_ptr<Host> move(double pause = 0) const {
    protocol::Outgoing<wire::LooseState> state;
    times_.read(state.root());
    now += pause;
    auto target = std::make_unique<Host>(backend_);
    target->write(state.root().asReader());
    return target;
  }

 private:
  template <class Call>
  Data call(std::uint64_t first, std::uint64_t second) {
    const std::uint64_t arguments[] = {first, second};
    protocol::Outgoing<wire::Call> command;
    command->setId(Call::kId);
    command->setArguments(protocol::as_data(bytes_of(arguments)));
    return run_forwarded(backend_, objects_, memory_, command.root().asReader(), &times_);
  }

  const Backend& backend_;
  Objects objects_;
  Memory memory_{backend_, objects_};
  EventTimes times_{backend_.driver(), objects_};
};

class CarriedEvents : public testing::Test {
 protected:
  CarriedEvents() {
    use_the_tests_clock(const_cast<Driver&>(backend.driver()));
    host = std::make_unique<Host>(backend);
  }
  void record_after(double milliseconds, std::uint64_t event) {
    now += milliseconds;
    host->record(event);
  }

  Backend backend{0, 1};
  std::unique_ptr<Host> host;
};

TEST_F(CarriedEvents, NeighboursKeepTheirMicrosecondsOverHoursAndMoves) {
  record_after(0, 5);
  record_after(0.003, 1);
  record_after(5 * kHour, 4);
  record_after(0.011, 2);
  for (int move = 0; move < 100; ++move) {
    now += kHour / 7;
    host = host->move(20);
  }
  EXPECT_NEAR(host->elapsed(5, 1), 0.003, 1e-5);
  EXPECT_NEAR(host->elapsed(2, 4), -0.011, 1e-5);
  EXPECT_FLOAT_EQ(host->elapsed(1, 4), 5 * kHour);
  EXPECT_EQ(host->elapsed(1, 1), 0);
}

TEST_F(CarriedEvents, ThePauseCountsAsNoTime) {
  record_after(0, 1);
  now += 0.002;
  host = host->move(500);
  record_after(0.005, 2);
  EXPECT_NEAR(host->elapsed(1, 2), 0.007, 1e-5);
  now += 9 * kHour;
  host = host->move(500);
  EXPECT_NEAR(host->elapsed(2, 1), -0.007, 1e-5);
}

TEST_F(CarriedEvents, ThoseWithoutATimeStillFail) {
  record_after(0, 1);
  record_after(1, Host::kEvents);
  host = host->move();
  EXPECT_EQ(host->failure_of(1, 2), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(host->failure_of(2, 2), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(host->failure_of(Host::kEvents, 1), CUDA_ERROR_INVALID_HANDLE);
  EXPECT_EQ(host->failure_of(1, 99), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(CarriedEvents, RecordingOrReleasingForgets) {
  for (const std::uint64_t event : {1, 2, 3}) record_after(10, event);
  host = host->move();
  record_after(5, 1);
  host->release(ObjectId{3});
  EXPECT_FLOAT_EQ(host->elapsed(2, 1), 15);
  host = host->move();
  EXPECT_FLOAT_EQ(host->elapsed(2, 1), 15);
  EXPECT_EQ(host->failure_of(2, 3), CUDA_ERROR_INVALID_HANDLE);
}

TEST_F(CarriedEvents, AnAgeMustBeFinite) {
  protocol::Outgoing<wire::LooseState> state;
  state->initEvents(1)[0].setAgeMilliseconds(NAN);
  EXPECT_THROW(host->write(state.root().asReader()), CudaError);
}

TEST(CarriedEventsOfTheBackend, KeepTheTimeThatItGave) {
  const Backend backend(0, uses_real_gpu() ? 0 : 1);
  auto host = std::make_unique<Host>(backend);
  for (const std::uint64_t event : {std::uint64_t{1}, std::uint64_t{2}, Host::kEvents}) {
    host->record(event);
    check(backend.driver().cuCtxSynchronize());
  }
  const float before = host->elapsed(1, 2);
  host = host->move()->move();
  EXPECT_NEAR(host->elapsed(1, 2), before, 0.002);
  EXPECT_EQ(host->failure_of(1, 3), CUDA_ERROR_INVALID_HANDLE);
  host->record(3);
  check(backend.driver().cuCtxSynchronize());
  EXPECT_GT(host->elapsed(2, 3), 0);
}

}  // namespace
}  // namespace dscuda::test
