#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/device/opencl/scan_sample.h"

namespace gpuagg::engine {

// A kernel for one scan, which has passed its test and is in each slot's KernelSet.
struct SpecializedKernel {
  int number = 0;  // its kernels::Launch; the generic kernel has 0
};

// Compiles kernels, in the background, for the scans that the generic kernel spends its time on,
// and keeps those that were used last. Thread-safe.
class Specializer {
 public:
  // Builds a kernel, tests it on the sample, and installs it under that number. If it fails with
  // RESOURCE_EXHAUSTED, the scan may be tried again later.
  using Builder =
      std::function<absl::Status(const std::string& defines, const ScanSample&, int number)>;

  // A scan is compiled once the generic kernel has spent `compile_after_nanoseconds` on it.
  Specializer(Builder builder, uint64_t compile_after_nanoseconds);
  ~Specializer();

  // Whether every scan is compiled before it first runs, in which case Submit() waits for that.
  bool is_eager() const { return compile_after_nanoseconds_ == 0; }

  // Null unless the kernel is ready. No other kernel has its number while the pointer is held.
  std::shared_ptr<const SpecializedKernel> Find(const std::string& defines);

  // Records time that the generic kernel spent on the scan. Returns whether to Submit() it.
  bool Charge(const std::string& defines, uint64_t nanoseconds);
  void Submit(const std::string& defines, ScanSample sample);

 private:
  struct Scan {
    uint64_t nanoseconds = 0;
    uint64_t last_use = 0;
    absl::Time next_try = absl::InfinitePast();
    std::shared_ptr<const SpecializedKernel> kernel;
  };
  struct Request {
    std::string defines;
    ScanSample sample;
  };

  bool is_idle() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return !request_.has_value(); }
  void CompileInBackground();
  void Compile(const Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns an unused number, evicting the least recently used idle kernel if need be, or else 0.
  int FreeNumber() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Builder builder_;
  const uint64_t compile_after_nanoseconds_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Scan> scans_ ABSL_GUARDED_BY(mutex_);
  uint64_t uses_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<Request> request_ ABSL_GUARDED_BY(mutex_);  // until it has been compiled
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

// The defines that turn the generic kernel into one for just this scan: its instructions and the
// shape of its data, but not its constants. They hold only numbers, none of a client's text. Empty
// if the task is no scan, has fewer than `min_rows` rows, or cannot be specialised.
std::string SpecializationFor(const Block& block, const Block::TaskRef& task, const Tuning& tuning,
                              uint64_t min_rows);

// Whether the task has none of the instructions that the lean kernel lacks.
bool SuitsLeanKernel(const Block& block, const Block::TaskRef& task);

}  // namespace gpuagg::engine
