#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "gpuagg/client.h"
#include "server/base/status.h"
#include "server/device/devices.h"
#include "server/frontend/grpc/server.h"
#include "tests/support/run_program.h"

namespace gpuagg::test {

// CTest's time limit ends a wait that would never end.
inline void Await(const std::function<bool()>& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::microseconds(200));
}

// Has a server in this process, behind the OpenCL shim.
class LocalServerTest : public ::testing::Test {
 protected:
  // PoCL shows two devices, and each can be halved.
  static void SetUpTestSuite() {
    setenv("POCL_DEVICES", "pthread pthread", /*replace=*/1);
    setenv("POCL_MAX_PTHREAD_COUNT", "2", /*replace=*/1);
  }

  // Uses the first `count` of the devices that the options select.
  absl::Status Serve(const engine::DeviceOptions& options, size_t count,
                     const engine::EngineOptions& engine_options,
                     const engine::Limits& limits = {}) {
    ASSIGN_OR_RETURN(auto devices, engine::FindDevices(options));
    if (devices.size() < count) return absl::NotFoundError("there are too few devices");
    devices.resize(count);
    scheduler_.emplace(std::move(devices), engine::SchedulerOptions());
    engine_.emplace(*scheduler_, limits, engine_options);
    RETURN_IF_ERROR(engine_->Start());
    ASSIGN_OR_RETURN(server_, engine::Server::Start(Address(), *engine_,
                                                    {.shutdown_time = absl::ZeroDuration()}));
    return absl::OkStatus();
  }

  std::string Address() const { return "unix:" + (folder_.path() / "socket").string(); }
  // A retry would hide the failure that a test looks for.
  Client Connect() const { return Client({.address = Address(), .retry = {.max_attempts = 1}}); }
  engine::Engine& Engine() { return engine_.value(); }

 private:
  TemporaryFolder folder_;
  std::optional<engine::Scheduler> scheduler_;
  std::optional<engine::Engine> engine_;
  std::unique_ptr<engine::Server> server_;
};

inline auto EachMemoryMode() {
  using enum engine::MemoryMode;
  return ::testing::Values(kSvm, kMapped, kStaged);
}

inline std::string NameOfMode(const ::testing::TestParamInfo<engine::MemoryMode>& info) {
  if (info.param == engine::MemoryMode::kSvm) return "Svm";
  return info.param == engine::MemoryMode::kMapped ? "Mapped" : "Staged";
}

}  // namespace gpuagg::test
