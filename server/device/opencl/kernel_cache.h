#pragma once

#include <memory>

#include "server/device/opencl/opencl.h"

// PoCL compiles in its cache folder, and ends the process if a write there fails or if it loads a
// damaged file. So the server gives it a folder that no other program uses, and keeps a checksum
// beside each compiled file. Several servers may use the folder at once.

namespace gpuagg::engine {

// REQUIRES: it comes before the first call to OpenCL.
void ChooseKernelCacheFolder();

bool IsPocl(const cl::Platform& platform);

// Guards the cache during one build. REQUIRES: it lives from before the build until after the
// kernel's first launch, at which PoCL compiles too. On another driver it does nothing.
class KernelCacheUse {
 public:
  // Deletes the files that do not match their checksums, or have none. Fails with
  // RESOURCE_EXHAUSTED if the disk is nearly full. An optional kernel asks for more room, which
  // leaves some for the generic one.
  static absl::StatusOr<std::unique_ptr<KernelCacheUse>> Begin(const cl::Device& device,
                                                               bool is_optional);
  KernelCacheUse(const KernelCacheUse&) = delete;
  KernelCacheUse& operator=(const KernelCacheUse&) = delete;
  // Writes the checksums of the new files.
  ~KernelCacheUse();

 private:
  KernelCacheUse() = default;

  int folder_ = -1;  // a descriptor, with a shared lock
};

}  // namespace gpuagg::engine
