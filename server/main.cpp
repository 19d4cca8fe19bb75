// dscudasvr: serves one job on one GPU. dscudad starts it ahead of the job, and it ends with the job.
#include <fcntl.h>
#include <kj/exception.h>
#include <sodium.h>
#include <sys/prctl.h>

#include <boost/program_options.hpp>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <thread>

#include "common/base/error.h"
#include "common/control/daemon_link.h"
#include "common/sharing/board_file.h"
#include "server/confinement/confinement.h"
#include "server/executor.h"
#include "server/mapping_area.h"
#include "server/memory_cap.h"
#include "server/scheduler/share.h"

namespace dscuda::server {
namespace {

struct Options {
  int link_fd = -1;
  unsigned gpu = 0;
  unsigned emulated_devices = 0;
  std::string faults;
  int board_fd = -1;
  sharing::Settings sharing;
  std::optional<std::uint64_t> user_memory;
  sharing::Confinement confinement = sharing::Confinement::off;
  int module_caches_fd = -1;
  int driver_cache_fd = -1;
};

Options parse_options(int argc, char** argv) {
  namespace po = boost::program_options;
  Options options;
  sharing::Settings& settings = options.sharing;
  unsigned policy = 0;
  unsigned pacing = 0;
  unsigned confinement = 0;
  sharing::EmulatedDonor donor;
  po::options_description known;
  auto add = known.add_options();
  add("link-fd", po::value(&options.link_fd)->required());
  add("board-fd", po::value(&options.board_fd));
  add("gpu", po::value(&options.gpu));
  add("emulate", po::value(&options.emulated_devices));
  add("inject-faults", po::value(&options.faults));
  add("paced", po::value(&settings.paced));
  add("policy", po::value(&policy));
  add("pacing", po::value(&pacing));
  add("fps", po::value(&settings.fps));
  add("min-fps", po::value(&settings.min_fps));
  add("max-slice-blocks", po::value<std::uint32_t>());
  add("guest-memory", po::value<std::uint64_t>());
  add("guest-memory-per-user", po::value<std::uint64_t>());
  add("confinement", po::value(&confinement));
  add("module-caches-fd", po::value(&options.module_caches_fd));
  add("driver-cache-fd", po::value(&options.driver_cache_fd));
  add("donor-fps", po::value(&donor.fps));
  add("donor-frame-ms", po::value(&donor.frame_ms));
  po::variables_map given;
  po::store(po::parse_command_line(argc, argv, known), given);
  po::notify(given);
  settings.policy = static_cast<sharing::Policy>(policy);
  settings.pacing = static_cast<sharing::Pacing>(pacing);
  if (given.count("max-slice-blocks"))
    settings.max_slice_blocks = given["max-slice-blocks"].as<std::uint32_t>();
  if (given.count("guest-memory")) settings.guest_memory = given["guest-memory"].as<std::uint64_t>();
  if (given.count("guest-memory-per-user"))
    options.user_memory = given["guest-memory-per-user"].as<std::uint64_t>();
  options.confinement = static_cast<sharing::Confinement>(confinement);
  if (given.count("donor-fps")) settings.emulated_donor = donor;
  if (settings.max_slice_blocks == 0U) throw po::error("--max-slice-blocks must be at least 1");
  if ((settings.paced || settings.guest_memory || options.user_memory) && options.board_fd < 0)
    throw po::error("--board-fd is missing");
  return options;
}

[[noreturn]] void end_job(DaemonLink& link, Faults* faults, int status) {
  static std::mutex first_caller;
  first_caller.lock();
  link.hang_up();
  if (faults) faults->log_totals();
  std::_Exit(status);
}

// Answers the client even while the executor is inside the driver. When the client goes, this ends
// the process, and with it any kernel that would never have returned.
[[noreturn]] void echo_pulse(Lane lane, DaemonLink& link, Faults* faults) {
  try {
    for (std::byte beat{};; lane.send(bytes_of(beat))) lane.receive(std::span(&beat, 1));
  } catch (const Error&) {
    end_job(link, faults, EXIT_SUCCESS);
  }
}

void accept_peers(DaemonLink& link, Executor& executor) try {
  for (;;) executor.add_peer(link.accept_peer_lane());
} catch (const Error&) {
  // The link has ended, and the job with it.
}

[[noreturn]] void serve_job(DaemonLink& link, Executor& executor, Faults* faults, Confinement& confinement) {
  const JobAssignment job = link.await_job();
  confinement.keep_only(job.module_cache_dir);
  count_memory_for(job.user_tag);
  Lane main_lane = link.take_lane(protocol::kMainLane);
  std::thread(echo_pulse, link.take_lane(protocol::kPulseLane), std::ref(link), faults).detach();
  std::thread(accept_peers, std::ref(link), std::ref(executor)).detach();
  Connection connection(std::move(main_lane), [&](unsigned index) { return link.take_lane(index); });
  connection.explain_crashes_in_log();
  executor.serve(connection, ModuleCache(job.module_cache_dir, job.module_cache_bytes));
}

// A driver that is denied a file fails without saying so.
std::string confinement_hint(const Options& options) {
  if (options.emulated_devices > 0 || !guards_files(options.confinement)) return "";
  return ". If CUDA programs do run here, try dscudad --confinement processes";
}

// Exits without tearing anything down: that could wait for a kernel, and the driver frees all that
// a process held.
[[noreturn]] void run(const Options& options) {
  DaemonLink link{UniqueFd(options.link_fd)};
  std::optional<Confinement> confinement;
  std::optional<Backend> backend;
  std::optional<sharing::MappedBoard> board;
  Share share{options.sharing};
  std::unique_ptr<Faults> faults;
  std::optional<Executor> executor;
  try {
    confinement.emplace(options.confinement, UniqueFd(options.module_caches_fd),
                        UniqueFd(options.driver_cache_fd));
    backend.emplace(options.gpu, options.emulated_devices);
    const GpuDescription gpu = backend->describe();
    if (options.board_fd >= 0) {
      fcntl(options.board_fd, F_SETFD, FD_CLOEXEC);
      share.board = &board.emplace(options.board_fd, gpu.uuid).board();
      share.seat = &board->sit();
      adapt_for_memory_cap(*backend, *board, *share.seat, {share.settings.guest_memory, options.user_memory});
    }
    if (!options.faults.empty()) {
      faults = std::make_unique<Faults>(*backend, FaultPlan::parse(options.faults, "--inject-faults"),
                                        options.gpu);
    }
    executor.emplace(*backend, faults.get(), share);
    start_counting_memory();
    confinement->restrict_calls();
    link.announce_ready(gpu, backend->gpu_count(), confinement->summary());
  } catch (const CudaError& error) {
    link.announce_failure(std::string("cannot prepare the GPU: ") + backend->status_name(error.status()) +
                          confinement_hint(options));
    std::_Exit(EXIT_FAILURE);
  } catch (const Error& error) {
    link.announce_failure(error.what() + (confinement && !backend ? confinement_hint(options) : ""));
    std::_Exit(EXIT_FAILURE);
  }
  try {
    serve_job(link, *executor, faults.get(), *confinement);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::disconnected) end_job(link, faults.get(), EXIT_SUCCESS);
    std::cerr << "dscudasvr: " << error.what() << std::endl;
  } catch (const kj::Exception& error) {
    std::cerr << "dscudasvr: malformed command: " << error.getDescription().cStr() << std::endl;
  } catch (const std::exception& error) {
    std::cerr << "dscudasvr: " << error.what() << std::endl;
  }
  end_job(link, faults.get(), EXIT_FAILURE);
}

}  // namespace
}  // namespace dscuda::server

int main(int argc, char** argv) {
  try {
    if (sodium_init() < 0) throw std::runtime_error("cannot start libsodium");
    dscuda::server::leave_usual_mapping_area();
    prctl(PR_SET_TIMERSLACK, 1000);  // The waits between looks at the device are microseconds long.
    dscuda::server::run(dscuda::server::parse_options(argc, argv));
  } catch (const boost::program_options::error& error) {
    std::cerr << "dscudasvr: " << error.what() << ". dscudad starts this program; run that instead.\n";
  } catch (const std::exception& error) {
    std::cerr << "dscudasvr: " << error.what() << '\n';
  }
  return EXIT_FAILURE;
}
