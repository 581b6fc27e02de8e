#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <optional>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "server/base/status.h"
#include "server/device/compiler_process.h"
#include "server/device/devices.h"
#include "server/engine/engine.h"
#include "server/flags.h"
#include "server/frontend/address.h"
#include "server/frontend/grpc/server.h"
#include "server/frontend/metrics/metrics.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {
namespace {

// How long past --shutdown-seconds the process waits for its drivers.
constexpr absl::Duration kExitTime = absl::Seconds(10);

// A thread that hangs in a driver cannot be joined.
[[noreturn]] void ExitWithoutDriver() {
  std::cerr << "gpuagg-server: a driver has not returned; exiting without it\n";
  std::_Exit(1);
}

// Tables are lost with the process, but nothing else gets a device back from such a driver.
[[noreturn]] void ExitToBeRestarted(const DeviceState& device) {
  std::cerr << "gpuagg-server: the driver of " + device.info.name +
                   " has hung or failed for good; exiting, to be restarted\n";
  std::_Exit(1);
}

// The engine, with the scheduler of its devices.
struct Backend {
  Backend(const Flags& flags, std::vector<std::unique_ptr<Device>> devices)
      : scheduler(std::move(devices),
                  {.coalesces = !flags.no_coalesce, .pins_threads = flags.pin_threads}),
        engine(scheduler, LimitsOf(flags, HostBytesOf(scheduler.devices())), OptionsOf(flags)) {}

  static uint64_t HostBytesOf(const DeviceSet& devices) {
    uint64_t bytes = 0;
    for (const DeviceState& device : devices.all()) bytes += device.info.host_bytes;
    return bytes;
  }

  static EngineOptions OptionsOf(const Flags& flags) {
    EngineOptions options = flags.engine;
    options.watchdog.on_stuck = ExitToBeRestarted;
    options.watchdog.parts_share_context = flags.devices.sub_devices > 1;
    return options;
  }

  Scheduler scheduler;
  Engine engine;
};

// Returns once a device serves. Under `--devices auto`, the CPU replaces GPUs that all fail.
absl::StatusOr<std::unique_ptr<Backend>> StartBackend(const Flags& flags) {
  ASSIGN_OR_RETURN(auto devices, FindDevices(flags.devices));
  auto backend = std::make_unique<Backend>(flags, std::move(devices));
  absl::Status started = backend->engine.Start();
  const auto& candidates = backend->scheduler.devices().all();
  const auto gpu_has_served = [](const DeviceState& device) {
    return device.info.kind == "gpu" && device.has_served;
  };
  const bool tries_cpu = flags.devices.selection == "auto" &&
                         candidates.front().info.kind == "gpu" &&
                         std::ranges::none_of(candidates, gpu_has_served);
  if (started.ok() && !tries_cpu) return backend;

  for (const DeviceState& device : candidates) {
    if (!tries_cpu || device.info.is_fallback) continue;
    std::cerr << "passing over " + device.info.name +
                     ": it has failed its self-test, so the CPU is used\n";
  }
  // A thread that hangs in a driver cannot be joined, so what it may still use is never freed.
  if (!backend->engine.watchdog.Stop()) std::ignore = backend.release();
  backend = nullptr;
  if (!tries_cpu) return started;
  Flags on_cpu = flags;
  on_cpu.devices.selection = "cpu";
  return StartBackend(on_cpu);
}

// Gives freed memory back to the system. Otherwise each of malloc's arenas would stay as large as
// it ever was, and with many threads their sum keeps growing.
void TrimHeapUntil(const absl::Notification& stop) {
  // This much free memory is kept, since faulting pages in again costs more than filling them.
  constexpr size_t kMostFreeBytes = 128 * kMiB;
  for (size_t trimmed = 0; !stop.WaitForNotificationWithTimeout(absl::Seconds(2));) {
    // What has been given back still counts as free, so an idle server's figure stays the same.
    const size_t free_bytes = mallinfo2().fordblks;
    if (free_bytes <= kMostFreeBytes || free_bytes == trimmed) continue;
    malloc_trim(0);
    trimmed = mallinfo2().fordblks;
  }
}

// Call it before any other thread starts, since threads inherit what is blocked.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

void LogStart(const Flags& flags, const DeviceSet& devices, const MetricsServer* metrics,
              const Server& server) {
  for (const DeviceState& device : devices.all()) {
    const DeviceInfo& info = device.info;
    std::cerr << "device " << info.index << ": " << info.name << " (" << info.kind << ", "
              << info.memory_mode << " memory)\n";
  }
  if (metrics != nullptr) {
    std::cerr << "metrics on http://" << WithPort(flags.metrics_listen, metrics->port())
              << "/metrics\n";
  }
  std::cerr << "listening on " + WithPort(flags.listen, server.port()) + "\n";
}

absl::Status Serve(const Flags& flags) {
  // Debian builds Abseil with this check on, and it slows every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  // Keeps other users from the socket until its mode is set, and from the kernels, which are code.
  umask(0077);

  static std::atomic<bool> has_started = false;
  static absl::Notification must_stop;
  std::thread([signals = BlockStopSignals(), timeout = flags.server.shutdown_time + kExitTime] {
    int signal = 0;
    sigwait(&signals, &signal);
    // Starting can take minutes of compiling, or hang in a driver, and has nothing to save.
    if (!has_started) std::_Exit(0);
    must_stop.Notify();
    absl::SleepFor(timeout);
    ExitWithoutDriver();
  }).detach();

  ServerOptions server_options = flags.server;
  ASSIGN_OR_RETURN(server_options.security, Security::Load(flags.security, flags.listen));
  // Check the addresses before starting the devices, which can take minutes.
  RETURN_IF_ERROR(CheckFree(flags.listen));
  if (!flags.metrics_listen.empty()) {
    RETURN_IF_ERROR(CheckMetricsAddress(flags.metrics_listen, flags.security.insecure));
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Backend> backend, StartBackend(flags));
  Scheduler& scheduler = backend->scheduler;
  Engine& engine = backend->engine;
  const absl::Cleanup leave_busy_drivers = [&] {
    if (scheduler.devices().has_hung_launches()) ExitWithoutDriver();
    // All replies have been sent, and some drivers compile a specialised kernel for minutes.
    const auto is_compiling = [](const DeviceState& device) {
      return device.driver->kernel_counts().is_compiling;
    };
    if (must_stop.HasBeenNotified() && std::ranges::any_of(scheduler.devices().all(), is_compiling))
      std::_Exit(0);
  };

  has_started = true;
  std::unique_ptr<MetricsServer> metrics;
  if (!flags.metrics_listen.empty()) {
    ASSIGN_OR_RETURN(metrics, MetricsServer::Start(flags.metrics_listen, engine));
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                   Server::Start(flags.listen, engine, server_options));
  if (!flags.quiet) LogStart(flags, scheduler.devices(), metrics.get(), *server);
  TrimHeapUntil(must_stop);
  return absl::OkStatus();
}

}  // namespace
}  // namespace gpuagg::engine

int main(int argc, char** argv) try {
  if (argc == 3 && absl::string_view(argv[1]) == gpuagg::engine::kCompilerProcessArgument) {
    return gpuagg::engine::RunCompilerProcess(argv[2]);
  }
  gpuagg::engine::AllowCompilerProcesses();
  gpuagg::engine::Flags flags;
  if (const std::optional<int> exit_status = gpuagg::engine::ParseFlags(argc, argv, flags))
    return *exit_status;
  const absl::Status status = gpuagg::engine::Serve(flags);
  if (!status.ok()) std::cerr << "gpuagg-server: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "gpuagg-server: " << error.what() << "\n";
  return 1;
}
