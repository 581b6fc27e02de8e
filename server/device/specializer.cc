#include "server/device/specializer.h"

#include <algorithm>
#include <bitset>
#include <iostream>
#include <utility>

#include "kernels/layout.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kMaxWatchedScans = 1024;

}  // namespace

Specializer::Specializer(Builder builder, uint64_t patience_nanoseconds)
    : builder_(std::move(builder)),
      patience_nanoseconds_(patience_nanoseconds),
      thread_([this] { CompileInBackground(); }) {}

Specializer::~Specializer() {
  {
    const absl::MutexLock lock(&mutex_);
    is_stopping_ = true;
  }
  thread_.join();
}

std::shared_ptr<const SpecialKernel> Specializer::Find(const std::string& defines) {
  const absl::MutexLock lock(&mutex_);
  if (scans_.size() >= kMaxWatchedScans) {
    absl::erase_if(scans_, [](const auto& entry) { return entry.second.kernel == nullptr; });
  }
  if (patience_nanoseconds_ == 0) {
    const auto is_idle = [this] {
      mutex_.AssertReaderHeld();
      return compiling_.empty();
    };
    mutex_.Await(absl::Condition(&is_idle));
    if (!scans_[defines].was_tried) {
      compiling_ = defines;
      mutex_.Await(absl::Condition(&is_idle));
    }
  }
  Scan& scan = scans_[defines];
  scan.last_use = ++uses_;
  return scan.kernel;
}

void Specializer::Charge(const std::string& defines, uint64_t nanoseconds) {
  const absl::MutexLock lock(&mutex_);
  Scan& scan = scans_[defines];
  scan.nanoseconds += nanoseconds;
  if (scan.nanoseconds >= patience_nanoseconds_ && !scan.was_tried && compiling_.empty())
    compiling_ = defines;
}

void Specializer::CompileInBackground() {
  const auto has_news = [this] {
    mutex_.AssertReaderHeld();
    return is_stopping_ || !compiling_.empty();
  };
  const absl::MutexLock lock(&mutex_);
  for (mutex_.Await(absl::Condition(&has_news)); !is_stopping_;
       mutex_.Await(absl::Condition(&has_news))) {
    Compile(std::string(compiling_));
    compiling_.clear();
  }
}

void Specializer::Compile(const std::string& defines) {
  const int number = FreeNumber();
  if (number == 0) return;
  mutex_.Unlock();
  absl::StatusOr<SpecialKernel> kernel = builder_(defines, number);
  mutex_.Lock();
  Scan& scan = scans_[defines];
  scan.was_tried = true;
  scan.last_use = ++uses_;
  if (kernel.ok()) {
    scan.kernel = std::make_shared<const SpecialKernel>(*std::move(kernel));
  } else {
    std::cerr << "a scan stays on the generic kernel: " << kernel.status().message() << "\n";
  }
}

int Specializer::FreeNumber() {
  std::bitset<kernels::kMaxKernels> taken;
  Scan* stalest = nullptr;
  for (auto& [defines, scan] : scans_) {
    if (scan.kernel == nullptr) continue;
    taken.set(scan.kernel->number);
    const bool is_idle = scan.kernel.use_count() == 1;
    if (is_idle && (stalest == nullptr || scan.last_use < stalest->last_use)) stalest = &scan;
  }
  for (int number = 1; number < kernels::kMaxKernels; ++number) {
    if (!taken[number]) return number;
  }
  return stalest == nullptr ? 0 : std::exchange(*stalest, {}).kernel->number;
}

}  // namespace gpuagg::engine
