// dscudad: serves a node's GPUs, with one dscudasvr for each job and GPU.
#include <fmt/core.h>
#include <sys/signalfd.h>

#include <csignal>
#include <cstdio>

#include "common/base/file_limit.h"
#include "common/servers/text_file.h"
#include "daemon/advertiser.h"
#include "daemon/boards.h"
#include "daemon/control_service.h"
#include "daemon/front_door.h"
#include "daemon/listener.h"
#include "daemon/log.h"
#include "daemon/metrics.h"
#include "daemon/metrics_door.h"
#include "daemon/paused_jobs.h"
#include "daemon/server_output.h"
#include "daemon/startup.h"
#include "daemon/system_error.h"

namespace dscuda::daemon {
namespace {

constexpr int kUsageError = 2;

// A blocked signal arrives even if it is ignored, as SIGHUP is under nohup.
bool is_ignored(int number) {
  struct sigaction action {};
  return sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

UniqueFd capture_signals(const Options& options) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGCHLD}) sigaddset(&signals, number);
  if (!options.log_file.empty() || !is_ignored(SIGHUP)) sigaddset(&signals, SIGHUP);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  UniqueFd fd(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!fd) throw_system_error("watch for signals");
  return fd;
}

void announce(const Options& options, const Address& address, const WarmPool& pool, Startup& startup) {
  for (unsigned i = 0; i < pool.gpu_count(); ++i) {
    log_info(
        fmt::format("GPU {}: {}, {} MiB", i, printable(pool.gpu(i).name), pool.gpu(i).total_memory / kMiB));
  }
  if (pool.confinement().starts_with("NOT")) {
    log_warning("servers are " + pool.confinement());
  } else if (!pool.confinement().empty()) {
    log_info("servers are " + pool.confinement());
  }
  if (options.emulate > 0) log_warning("EMULATING: kernels run on the CPU, far more slowly than on a GPU");
  if (options.faults) {
    if (options.faults->gpu >= pool.gpu_count()) {
      throw Error(ErrorKind::failed,
                  fmt::format("--inject-faults names GPU {}, but the last one here is GPU {}",
                              *options.faults->gpu, pool.gpu_count() - 1));
    }
    log_warning(fmt::format("INJECTING FAULTS ({}): jobs without replicas will get wrong results",
                            options.faults->text()));
  }
  if (!options.credentials.empty() && !options.encrypt_lanes) {
    log_warning("LANE ENCRYPTION IS OFF: anyone on the network path can read and alter jobs' data");
  }
  startup.report_ready(fmt::format("ready on {}@{} with {} {}GPU{}, for {}", address.host(), address.port(),
                                   pool.gpu_count(), options.emulate > 0 ? "emulated " : "",
                                   pool.gpu_count() == 1 ? "" : "s",
                                   options.credentials.empty() ? "this user only" : "the roster's members"));
}

void serve(const Options& options, Startup& startup) {
  const UniqueFd signals = capture_signals(options);
  allow_many_files();
  Trust trust(options.credentials);
  UniqueFd listener = open_listener(options);
  const Address address = Address::local_end(listener.get()).value();
  Boards boards(options);
  const StateDir state(options.state_dir);
  ServerOutput server_output(options);
  const ServerLauncher launcher(options, state, boards.file(), server_output.file());
  WarmPool pool(launcher);
  JobTable jobs(trust, options.module_cache_bytes);
  Orders orders(jobs);
  Drain drain(jobs, orders, options.port == 0 ? "" : state.drain_mark_path(options.port));
  PausedJobs paused(options, boards, jobs, orders, drain);
  NodeState node(options, trust, pool, jobs, drain, boards);
  ControlService control(options, state, launcher.server_user(), trust, pool, jobs, orders, drain, node,
                         address);
  FrontDoor door(std::move(listener), state.socket_path(), trust, jobs);
  std::unique_ptr<Advertiser> advertiser;
  std::optional<MetricsDoor> metrics;
  if (options.metrics_port)
    metrics.emplace(open_metrics_listener(options),
                    [&] { return metrics_page(node.status(), jobs, boards); });

  for (bool stopping = false; !stopping;) {
    if (pool.ready() && !advertiser) {
      node.watch_gpus(options, state.history_path());
      advertiser = std::make_unique<Advertiser>(options.discovery_port, address, trust, node);
      if (metrics) log_info("metrics are at " + metrics->url());
      announce(options, address, pool, startup);
    }
    orders.advance();
    drain.advance();
    Poller poller;
    bool signalled = false;
    poller.watch(signals.get(), POLLIN, [&] { signalled = true; });
    control.prepare(poller);
    if (drain.may_exit()) break;
    pool.prepare(poller);
    jobs.prepare(poller);
    if (advertiser) paused.prepare(poller);
    orders.prepare(poller);
    drain.prepare(poller);
    door.prepare(poller);
    server_output.prepare(poller);
    if (advertiser) {
      node.note_servers();
      advertiser->prepare(poller);
      if (metrics) metrics->prepare(poller);
    }
    poller.wait();

    for (signalfd_siginfo info; signalled && ::read(signals.get(), &info, sizeof info) == sizeof info;) {
      if (info.ssi_signo == SIGCHLD) {
        pool.reap();
        jobs.reap([&](unsigned gpu) { pool.hurry(gpu); });
      } else if (info.ssi_signo == SIGHUP && !options.log_file.empty()) {
        reopen_log(options.log_file);
      } else if (info.ssi_signo != SIGINT && !drain.is_final()) {
        log_info(fmt::format("draining {} jobs for up to {} s; a second SIGTERM stops at once",
                             jobs.live_count(), options.drain_timeout.count()));
        drain.start_final(options.drain_timeout);
      } else if (info.ssi_signo != SIGHUP) {  // A closing terminal may send two.
        stopping = true;
      }
    }
  }
  log_info(fmt::format("stopping; {} jobs end with it", jobs.live_count()));
}

int run(int argc, char** argv) {
  std::optional<Options> options;
  std::optional<Startup> startup;
  try {
    options = parse_options(argc, argv);
    if (options) serve(*options, startup.emplace(*options));
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    if (startup) {
      startup->report_failure(error.what());
    } else {
      std::fprintf(stderr, "dscudad: %s%s\n", error.what(), options ? "" : ". Try: dscudad --help");
    }
    return options ? EXIT_FAILURE : kUsageError;
  }
}

}  // namespace
}  // namespace dscuda::daemon

int main(int argc, char** argv) { return dscuda::daemon::run(argc, argv); }
