#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/device/opencl.h"

namespace gpuagg::engine {

// A kernel for one scan, with an object for each slot, whose arguments are bound.
struct SpecialKernel {
  int number = 0;  // its kernels::Launch; the generic kernel has 0
  std::vector<cl::Kernel> of_slot;
};

// Compiles kernels, in the background, for the scans that the generic kernel spends its time on,
// and keeps those that were used last. Thread-safe.
class Specializer {
 public:
  using Builder =
      std::function<absl::StatusOr<SpecialKernel>(const std::string& defines, int number)>;

  // A scan is compiled once it has cost `patience_nanoseconds`. With none, Find() waits for it.
  Specializer(Builder builder, uint64_t patience_nanoseconds);
  ~Specializer();

  // Null unless the kernel is ready. No other kernel has its number while the pointer is held.
  std::shared_ptr<const SpecialKernel> Find(const std::string& defines);

  // Records time that the generic kernel spent on the scan.
  void Charge(const std::string& defines, uint64_t nanoseconds);

 private:
  struct Scan {
    uint64_t nanoseconds = 0;
    uint64_t last_use = 0;
    bool was_tried = false;
    std::shared_ptr<const SpecialKernel> kernel;
  };

  void CompileInBackground();
  void Compile(const std::string& defines) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns 0 if all are in use.
  int FreeNumber() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Builder builder_;
  const uint64_t patience_nanoseconds_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Scan> scans_ ABSL_GUARDED_BY(mutex_);
  uint64_t uses_ ABSL_GUARDED_BY(mutex_) = 0;
  std::string compiling_ ABSL_GUARDED_BY(mutex_);  // empty if none is
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace gpuagg::engine
