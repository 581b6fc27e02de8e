#include "server/device/opencl/specializer.h"

#include <bitset>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "kernels/abi/layout.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kMaxWatchedScans = 1024;
// After a shortage of memory or disk space.
constexpr absl::Duration kRetryTime = absl::Minutes(1);

}  // namespace

Specializer::Specializer(Builder builder, uint64_t compile_after_nanoseconds)
    : builder_(std::move(builder)),
      compile_after_nanoseconds_(compile_after_nanoseconds),
      thread_([this] { CompileInBackground(); }) {}

Specializer::~Specializer() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
  }
  thread_.join();
}

std::shared_ptr<const SpecializedKernel> Specializer::Find(const std::string& defines) {
  const absl::MutexLock lock(&mutex_);
  if (scans_.size() >= kMaxWatchedScans) {
    absl::erase_if(scans_, [](const auto& entry) { return entry.second.kernel == nullptr; });
  }
  Scan& scan = scans_[defines];
  scan.last_use = ++uses_;
  return scan.kernel;
}

bool Specializer::Charge(const std::string& defines, uint64_t nanoseconds) {
  const absl::MutexLock lock(&mutex_);
  Scan& scan = scans_[defines];
  scan.nanoseconds += nanoseconds;
  return scan.nanoseconds >= compile_after_nanoseconds_ && (is_eager() || is_idle()) &&
         scan.next_try <= absl::Now();
}

void Specializer::Submit(const std::string& defines, ScanSample sample) {
  const absl::Condition idle(this, &Specializer::is_idle);
  const absl::MutexLock lock(&mutex_);
  if (is_eager()) mutex_.Await(idle);
  // Another slot may have been quicker.
  if (!is_idle() || scans_[defines].next_try > absl::Now()) return;
  request_ = {defines, std::move(sample)};
  if (is_eager()) mutex_.Await(idle);
}

void Specializer::CompileInBackground() {
  const auto should_wake = [this] {
    mutex_.AssertReaderHeld();
    return is_stopping_ || !is_idle();
  };
  const absl::MutexLock lock(&mutex_);
  while (true) {
    mutex_.Await(absl::Condition(&should_wake));
    if (is_stopping_) return;
    Compile(*request_);
    request_.reset();
  }
}

void Specializer::Compile(const Request& request) {
  const int number = FreeNumber();
  if (number == 0) return;
  mutex_.Unlock();
  const absl::Status status = builder_(request.defines, request.sample, number);
  mutex_.Lock();
  Scan& scan = scans_[request.defines];
  scan.next_try =
      absl::IsResourceExhausted(status) ? absl::Now() + kRetryTime : absl::InfiniteFuture();
  scan.last_use = ++uses_;
  if (status.ok()) {
    scan.kernel = std::make_shared<const SpecializedKernel>(SpecializedKernel{number});
  } else {
    std::cerr << absl::StrCat("a scan stays on the generic kernel: ", status.message(), "\n");
  }
}

int Specializer::FreeNumber() {
  std::bitset<kernels::kMaxKernels> taken;
  Scan* oldest = nullptr;
  for (auto& [defines, scan] : scans_) {
    if (scan.kernel == nullptr) continue;
    taken.set(scan.kernel->number);
    const bool is_idle = scan.kernel.use_count() == 1;
    if (is_idle && (oldest == nullptr || scan.last_use < oldest->last_use)) oldest = &scan;
  }
  for (int number = 1; number < kernels::kMaxKernels; ++number) {
    if (!taken[number]) return number;
  }
  return oldest == nullptr ? 0 : std::exchange(*oldest, {}).kernel->number;
}

}  // namespace gpuagg::engine
