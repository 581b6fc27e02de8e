#include "server/base/spin.h"

#include <atomic>
#include <chrono>
#include <thread>

namespace gpuagg::engine {
namespace {

// About one round trip of a client that waits for each answer, or one short morsel of a scan.
constexpr std::chrono::microseconds kSpinTime{800};

}  // namespace

void SpinUntil(absl::FunctionRef<bool()> is_ready) {
  static const unsigned cores = std::thread::hardware_concurrency();
  static std::atomic<unsigned> spinners = 0;
  if (cores < 8 || is_ready()) return;
  if (++spinners <= cores / 2) {
    const auto end = std::chrono::steady_clock::now() + kSpinTime;
    while (!is_ready() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  }
  --spinners;
}

}  // namespace gpuagg::engine
