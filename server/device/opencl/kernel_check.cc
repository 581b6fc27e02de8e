#include "server/device/opencl/kernel_check.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "kernels/abi/entry.h"
#include "kernels/source.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/device/opencl/kernel_set.h"
#include "server/plan/entries.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kWordsPerRead = 4 * kMiB / kWordBytes;

// Runs one sample on any kernel.
class SampleRunner {
 public:
  SampleRunner(const DevicePlan& plan, const ScanSample& sample)
      : plan_(plan),
        sample_(sample),
        output_words_(sample.report_count * sample.task.report_words) {}

  absl::Status Allocate(const cl::Context& context) {
    cl_int code = CL_SUCCESS;
    queue_ = cl::CommandQueue(context, plan_.device, 0, &code);
    RETURN_IF_ERROR(Check(code, "clCreateCommandQueue"));
    input_ = cl::Buffer(context, CL_MEM_READ_ONLY, sample_.inputs[0].size() * kWordBytes, nullptr,
                        &code);
    RETURN_IF_ERROR(Check(code, "clCreateBuffer"));
    output_ = cl::Buffer(context, CL_MEM_READ_WRITE, output_words_ * kWordBytes, nullptr, &code);
    RETURN_IF_ERROR(Check(code, "clCreateBuffer"));
    // Drivers put off allocating until a buffer's first use.
    return Reset(sample_.inputs[0]);
  }

  // Returns a digest of each report.
  absl::StatusOr<std::vector<uint64_t>> Run(const cl::Program& program,
                                            std::span<const uint64_t> input) {
    RETURN_IF_ERROR(Reset(input));
    cl_int code = CL_SUCCESS;
    cl::Kernel kernel(program, kernels::kKernelName, &code);
    RETURN_IF_ERROR(Check(code, "clCreateKernel"));
    // A sample uses neither a group buffer nor a pool.
    for (const KernelArgument argument : {kInputArgument, kPoolArgument})
      RETURN_IF_ERROR(Check(kernel.setArg(argument, input_), "clSetKernelArg"));
    for (const KernelArgument argument : {kOutputArgument, kGroupsArgument})
      RETURN_IF_ERROR(Check(kernel.setArg(argument, output_), "clSetKernelArg"));
    const size_t size = plan_.tuning.group_size;
    cl::Event launch;
    RETURN_IF_ERROR(
        Check(queue_.enqueueNDRangeKernel(kernel, cl::NullRange, plan_.max_work_groups() * size,
                                          size, nullptr, &launch),
              "clEnqueueNDRangeKernel"));
    RETURN_IF_ERROR(Check(launch.wait(), "clWaitForEvents"));

    window_.clear();
    std::vector<uint64_t> digests;
    for (size_t report = 0; report < sample_.report_count; ++report) {
      ASSIGN_OR_RETURN(digests.emplace_back(), Digest(report * sample_.task.report_words));
    }
    return digests;
  }

 private:
  absl::Status Reset(std::span<const uint64_t> input) {
    RETURN_IF_ERROR(
        Check(queue_.enqueueWriteBuffer(input_, CL_TRUE, 0, input.size_bytes(), input.data()),
              "clEnqueueWriteBuffer"));
    cl::Event fill;
    RETURN_IF_ERROR(Check(queue_.enqueueFillBuffer(output_, cl_ulong{0}, 0,
                                                   output_words_ * kWordBytes, nullptr, &fill),
                          "clEnqueueFillBuffer"));
    return Check(fill.wait(), "clWaitForEvents");
  }

  // Entries and outliers land in an order that depends on timing, so their hashes are added up.
  absl::StatusOr<uint64_t> Digest(size_t report) {
    const kernels::Task& task = sample_.task;
    uint64_t digest = 0;
    const auto add = [&](size_t first, size_t count, size_t words, bool are_entries) {
      for (size_t i = 0; i < count; ++i) {
        const size_t at = report + first + i * words;
        RETURN_IF_ERROR(Fetch(at, words));
        const absl::Span<const uint64_t> record(&window_[at - window_start_], words);
        if (!are_entries || IsCompared(record)) digest += absl::HashOf(first, record);
      }
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(add(0, 1, task.outliers, /*are_entries=*/false));
    // Past the capacity, timing also decides which outliers are recorded.
    if (const size_t outliers = window_[report - window_start_] >> 32;
        outliers <= task.outlier_capacity) {
      RETURN_IF_ERROR(
          add(task.outliers, outliers, task.key_words + kWordsOf<Outlier>, /*are_entries=*/false));
    }
    RETURN_IF_ERROR(add(task.table, task.capacity, task.entry_words, /*are_entries=*/true));
    return digest;
  }

  bool IsCompared(absl::Span<const uint64_t> entry) const {
    if (sample_.task.key_words > 0 && entry[0] == 0) return false;
    // A group's own entry, which holds the leading digits of its best candidate, is still compared.
    const std::optional<size_t> word = sample_.racing_candidates_word;
    return !word || (entry[*word] & ~kernels::kKeyWordUsed) >> kernels::kCandidateStateAt == 0;
  }

  // Brings these words of the output into the window. A dense table can take gigabytes.
  absl::Status Fetch(size_t first, size_t words) {
    if (first >= window_start_ && first + words <= window_start_ + window_.size())
      return absl::OkStatus();
    window_start_ = first;
    window_.resize(std::min(std::max(words, kWordsPerRead), output_words_ - first));
    return Check(queue_.enqueueReadBuffer(output_, CL_TRUE, first * kWordBytes,
                                          window_.size() * kWordBytes, window_.data()),
                 "clEnqueueReadBuffer");
  }

  const DevicePlan& plan_;
  const ScanSample& sample_;
  const size_t output_words_;
  cl::CommandQueue queue_;
  cl::Buffer input_;
  cl::Buffer output_;
  std::vector<uint64_t> window_;
  size_t window_start_ = 0;
};

}  // namespace

absl::Status CheckAgainstGeneric(const DevicePlan& plan, const cl::Program& generic,
                                 const cl::Program& specialized, const ScanSample& sample) {
  SampleRunner runner(plan, sample);
  if (const absl::Status status = runner.Allocate(generic.getInfo<CL_PROGRAM_CONTEXT>());
      !status.ok()) {
    return absl::ResourceExhaustedError(
        absl::StrCat("there is no memory to test its own kernel: ", status.message()));
  }
  for (const std::vector<uint64_t>& input : sample.inputs) {
    ASSIGN_OR_RETURN(const std::vector<uint64_t> expected, runner.Run(generic, input));
    ASSIGN_OR_RETURN(const std::vector<uint64_t> found, runner.Run(specialized, input));
    if (found != expected) {
      return absl::InternalError(
          "its own kernel answers wrongly, so the driver has miscompiled it");
    }
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
