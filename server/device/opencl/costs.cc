#include <algorithm>
#include <chrono>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "server/base/limits.h"
#include "server/device/opencl/device_config.h"
#include "server/device/opencl/kernel_cache.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kSmallBytes = 4 * kKiB;
// More than most caches hold.
constexpr uint64_t kMaxLargeBytes = 128 * kMiB;
constexpr int kSmallRepeats = 101;
constexpr int kLargeRepeats = 5;
// One clSetKernelArg is too quick for the clock.
constexpr int kArgumentsPerTiming = 100;

// Returns the median time of `step` in seconds, after one run to warm up.
absl::StatusOr<double> Time(const char* call, int repeats, absl::FunctionRef<cl_int()> step) {
  RETURN_IF_ERROR(Check(step(), call));
  std::vector<std::chrono::duration<double>> times(repeats);
  for (auto& time : times) {
    const auto start = std::chrono::steady_clock::now();
    RETURN_IF_ERROR(Check(step(), call));
    time = std::chrono::steady_clock::now() - start;
  }
  std::ranges::sort(times);
  return times[repeats / 2].count();
}

absl::Status MeasureCalls(const cl::Context& context, const cl::CommandQueue& queue,
                          DeviceCosts& costs) {
  cl_int code = CL_SUCCESS;
  const cl::Program program(context, "__kernel void nothing(__global int* unused) {}",
                            /*build=*/true, &code);
  RETURN_IF_ERROR(Check(code, "clBuildProgram"));
  cl::Kernel kernel(program, "nothing");
  const cl::Buffer argument(context, CL_MEM_READ_ONLY, kSmallBytes);
  const std::vector<char> bytes(kSmallBytes);

  // Drivers allocate at a buffer's first use, so it is written once.
  ASSIGN_OR_RETURN(const double buffer, Time("clCreateBuffer", kSmallRepeats, [&] {
                     const cl::Buffer made(context, CL_MEM_READ_ONLY, kSmallBytes);
                     return queue.enqueueWriteBuffer(made, CL_TRUE, 0, kSmallBytes, bytes.data());
                   }));
  ASSIGN_OR_RETURN(const double arguments, Time("clSetKernelArg", kSmallRepeats, [&] {
                     for (int i = 0; i < kArgumentsPerTiming; ++i)
                       code = kernel.setArg(0, argument);
                     return code;
                   }));
  ASSIGN_OR_RETURN(const double launch, Time("clEnqueueNDRangeKernel", kSmallRepeats, [&] {
                     code = queue.enqueueNDRangeKernel(kernel, cl::NullRange, 1);
                     return code == CL_SUCCESS ? queue.finish() : code;
                   }));
  costs.buffer_microseconds = buffer * 1e6;
  costs.argument_microseconds = arguments * 1e6 / kArgumentsPerTiming;
  costs.launch_microseconds = launch * 1e6;
  return absl::OkStatus();
}

absl::Status MeasureBandwidth(const cl::Context& context, const cl::CommandQueue& queue,
                              size_t bytes, DeviceCosts& costs) {
  const cl::Buffer pinned(context, CL_MEM_ALLOC_HOST_PTR, bytes);
  const cl::Buffer first(context, CL_MEM_READ_WRITE, bytes);
  const cl::Buffer second(context, CL_MEM_READ_WRITE, bytes);
  cl_int code = CL_SUCCESS;
  void* host = queue.enqueueMapBuffer(pinned, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes,
                                      nullptr, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clEnqueueMapBuffer"));
  const absl::Cleanup unmap = [&] {
    queue.enqueueUnmapMemObject(pinned, host);
    queue.finish();
  };
  std::fill_n(static_cast<char*>(host), bytes, 1);
  ASSIGN_OR_RETURN(const double write, Time("clEnqueueWriteBuffer", kLargeRepeats, [&] {
                     return queue.enqueueWriteBuffer(first, CL_TRUE, 0, bytes, host);
                   }));
  ASSIGN_OR_RETURN(const double read, Time("clEnqueueReadBuffer", kLargeRepeats, [&] {
                     return queue.enqueueReadBuffer(first, CL_TRUE, 0, bytes, host);
                   }));
  ASSIGN_OR_RETURN(const double copy, Time("clEnqueueCopyBuffer", kLargeRepeats, [&] {
                     code = queue.enqueueCopyBuffer(first, second, 0, 0, bytes);
                     return code == CL_SUCCESS ? queue.finish() : code;
                   }));
  costs.write_bytes_per_second = bytes / write;
  costs.read_bytes_per_second = bytes / read;
  costs.copy_bytes_per_second = bytes / copy;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DeviceCosts> MeasureCosts(const cl::Device& device) {
  ASSIGN_OR_RETURN(const auto cache, KernelCacheUse::Begin(device, /*is_optional=*/true));
  ASSIGN_OR_RETURN(const auto context, Create<cl::Context>(device, nullptr, nullptr, nullptr));
  ASSIGN_OR_RETURN(const auto queue, Create<cl::CommandQueue>(context, device, 0));
  DeviceCosts costs;
  RETURN_IF_ERROR(MeasureCalls(context, queue, costs));
  const size_t bytes = std::min({kMaxLargeBytes, device.getInfo<CL_DEVICE_MAX_MEM_ALLOC_SIZE>(),
                                 device.getInfo<CL_DEVICE_GLOBAL_MEM_SIZE>() / 16});
  RETURN_IF_ERROR(MeasureBandwidth(context, queue, bytes, costs));
  return costs;
}

}  // namespace gpuagg::engine
