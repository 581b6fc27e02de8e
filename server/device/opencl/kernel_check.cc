#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/types/span.h"
#include "kernels/abi/entry.h"
#include "kernels/source.h"
#include "server/base/limits.h"
#include "server/device/opencl/kernel_set.h"
#include "server/device/opencl/scan_sample.h"
#include "server/plan/entries.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kWordsPerRead = 4 * kMiB / kWordBytes;

// Runs one sample on any kernel.
class SampleRunner {
 public:
  SampleRunner(const DeviceConfig& config, const ScanSample& sample, Queue queue)
      : config_(config),
        sample_(sample),
        output_words_(sample.report_count * sample.task.report_words),
        queue_(std::move(queue)) {}
  // A command that was enqueued before a failure may still be using `fetched_`.
  ~SampleRunner() { queue_->finish(); }

  absl::Status Allocate(const cl::Context& context) {
    const size_t input_bytes = sample_.inputs[0].size() * kWordBytes;
    ASSIGN_OR_RETURN(input_, Create<cl::Buffer>(context, CL_MEM_READ_ONLY, input_bytes, nullptr));
    ASSIGN_OR_RETURN(output_, Create<cl::Buffer>(context, CL_MEM_READ_WRITE,
                                                 output_words_ * kWordBytes, nullptr));
    // Drivers put off allocating until a buffer's first use.
    return Reset(sample_.inputs[0]);
  }

  // Returns a digest of each report.
  absl::StatusOr<std::vector<uint64_t>> Run(const cl::Program& program,
                                            std::span<const uint64_t> input) {
    RETURN_IF_ERROR(Reset(input));
    ASSIGN_OR_RETURN(auto kernel, Create<cl::Kernel>(program, kernels::kKernelName));
    // A sample uses no group buffer, pool or scratch buffer.
    for (const KernelArgument argument : {kInputArgument, kPoolArgument})
      RETURN_IF_ERROR(Check(kernel.setArg(argument, input_), "clSetKernelArg"));
    for (const KernelArgument argument : {kOutputArgument, kGroupsArgument, kScratchArgument})
      RETURN_IF_ERROR(Check(kernel.setArg(argument, output_), "clSetKernelArg"));
    RETURN_IF_ERROR(Check(kernel.setArg(kNumberArgument, cl_uint{0}), "clSetKernelArg"));
    RETURN_IF_ERROR(
        queue_.Launch("test", kernel, config_.max_work_groups(), config_.tuning.group_size));
    RETURN_IF_ERROR(queue_.Wait());

    fetched_.clear();
    std::vector<uint64_t> digests;
    for (size_t report = 0; report < sample_.report_count; ++report) {
      ASSIGN_OR_RETURN(digests.emplace_back(), Digest(report * sample_.task.report_words));
    }
    return digests;
  }

 private:
  absl::Status Reset(std::span<const uint64_t> input) {
    RETURN_IF_ERROR(queue_.Write("sample", input_, 0, input.size_bytes(), input.data()));
    RETURN_IF_ERROR(queue_.Clear(output_, 0, output_words_ * kWordBytes));
    return queue_.Wait();
  }

  // Entries and outliers land in an order that depends on timing, so their hashes are added up.
  absl::StatusOr<uint64_t> Digest(size_t report) {
    const kernels::Task& task = sample_.task;
    uint64_t digest = 0;
    const auto add = [&](size_t first, size_t count, size_t words, bool are_entries) {
      for (size_t i = 0; i < count; ++i) {
        const size_t at = report + first + i * words;
        RETURN_IF_ERROR(Fetch(at, words));
        const absl::Span<const uint64_t> record(&fetched_[at - first_fetched_], words);
        if (are_entries && sample_.has_racing_rows) {
          for (const std::byte byte : std::as_bytes(std::span(record)))
            digest += absl::HashOf(byte);
        } else if (!are_entries || IsCompared(record)) {
          digest += absl::HashOf(first, record);
        }
      }
      return absl::OkStatus();
    };
    RETURN_IF_ERROR(add(0, 1, task.outliers, /*are_entries=*/false));
    // Past the capacity, timing also decides which outliers are recorded.
    if (const size_t outliers = fetched_[report - first_fetched_] >> 32;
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

  // Reads these words of the output into `fetched_`. A dense table is too large to read whole.
  absl::Status Fetch(size_t first, size_t words) {
    if (first >= first_fetched_ && first + words <= first_fetched_ + fetched_.size())
      return absl::OkStatus();
    first_fetched_ = first;
    fetched_.resize(std::min(std::max(words, kWordsPerRead), output_words_ - first));
    RETURN_IF_ERROR(
        queue_.Read(output_, first * kWordBytes, fetched_.size() * kWordBytes, fetched_.data()));
    return queue_.Wait();
  }

  const DeviceConfig& config_;
  const ScanSample& sample_;
  const size_t output_words_;
  Queue queue_;
  cl::Buffer input_;
  cl::Buffer output_;
  std::vector<uint64_t> fetched_;
  size_t first_fetched_ = 0;
};

}  // namespace

absl::Status CheckAgainstGeneric(const DeviceConfig& config, const cl::Program& generic,
                                 const cl::Program& specialized, const ScanSample& sample) {
  const auto no_memory = [](const absl::Status& status) {
    return absl::ResourceExhaustedError(
        absl::StrCat("there is no memory to test its own kernel: ", status.message()));
  };
  const cl::Context context = generic.getInfo<CL_PROGRAM_CONTEXT>();
  absl::StatusOr<Queue> queue = Queue::Make(context, config.device);
  if (!queue.ok()) return no_memory(queue.status());
  SampleRunner runner(config, sample, *std::move(queue));
  if (const absl::Status status = runner.Allocate(context); !status.ok()) return no_memory(status);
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
