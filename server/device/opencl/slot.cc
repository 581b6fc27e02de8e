#include "server/device/opencl/slot.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "server/base/huge_pages.h"
#include "server/device/opencl/launch_input.h"

namespace gpuagg::engine {
namespace {

// Copies from the block's data, which is still scattered over its requests' memory.
void ReadGathered(const Block& block, size_t offset, std::span<char> to) {
  const std::span gathered = block.gathered();
  const auto& [bytes, start] =
      *(std::ranges::upper_bound(gathered, offset, {}, &Block::Gathered::offset) - 1);
  bytes.copy(to.data(), to.size(), offset - start);
}

// A CPU's kernels probe the buffer at random, and would otherwise miss the TLB for most rows.
absl::Status AskForHugePages(Queue& queue, const cl::Buffer& buffer, size_t bytes) {
  if (bytes <= kHugePageBytes) return absl::OkStatus();
  cl_int code = CL_SUCCESS;
  void* const mapped =
      queue->enqueueMapBuffer(buffer, CL_TRUE, CL_MAP_READ, 0, bytes, nullptr, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clEnqueueMapBuffer"));
  AdviseHugePages(mapped, bytes);
  return Check(queue->enqueueUnmapMemObject(buffer, mapped), "clEnqueueUnmapMemObject");
}

const char* TraceNameOf(int number) {
  constexpr const char* kPhases[] = {"kernel (clear)",  "kernel (place)",  "kernel (scatter)",
                                     "kernel (select)", "kernel (rescan)", "kernel (narrow)",
                                     "kernel (count)",  "kernel (prune)"};
  if (number >= kernels::kClearPhase) return kPhases[number - kernels::kClearPhase];
  return number == 0 ? "kernel" : "kernel (specialised)";
}

}  // namespace

Slot::Slot(const DeviceConfig& config, SharedContext& shared, Queue queue, int index,
           Timeline* timeline)
    : config_(config),
      shared_(shared),
      index_(index),
      timeline_(timeline),
      packer_(config.tuning),
      queue_(std::move(queue)) {
  shared_.Attach(kernels_);
}

Slot::~Slot() {
  // The last unmapping is never waited for.
  queue_->finish();
  shared_.Detach(kernels_);
}

absl::StatusOr<std::unique_ptr<Slot>> Slot::Make(const DeviceConfig& config, SharedContext& shared,
                                                 const cl::Program& generic, int index,
                                                 size_t group_buffer_bytes, Timeline* timeline) {
  const cl::Context context = generic.getInfo<CL_PROGRAM_CONTEXT>();
  ASSIGN_OR_RETURN(Queue queue, Queue::Make(context, config.device));
  std::unique_ptr<Slot> slot(new Slot(config, shared, std::move(queue), index, timeline));
  const size_t bytes = config.info.arena_bytes + Packer::kOverheadBytes;
  ASSIGN_OR_RETURN(slot->input_, MakeArena(config.memory, slot->queue_, CL_MEM_READ_ONLY, bytes));
  ASSIGN_OR_RETURN(slot->output_, MakeArena(config.memory, slot->queue_, CL_MEM_READ_WRITE, bytes));
  ASSIGN_OR_RETURN(const auto groups,
                   Create<cl::Buffer>(context, CL_MEM_READ_WRITE, group_buffer_bytes, nullptr));
  const size_t scratch_bytes = std::max(config.info.scratch_bytes, kWordBytes);
  ASSIGN_OR_RETURN(slot->scratch_,
                   Create<cl::Buffer>(context, CL_MEM_READ_WRITE, scratch_bytes, nullptr));
  if (config.info.kind == "cpu") {
    RETURN_IF_ERROR(AskForHugePages(slot->queue_, slot->scratch_, scratch_bytes));
    RETURN_IF_ERROR(AskForHugePages(slot->queue_, groups, group_buffer_bytes));
  }
  slot->kernels_.BindGroups(groups);
  RETURN_IF_ERROR(slot->Install(0, generic));
  return slot;
}

absl::Status Slot::Install(int number, const cl::Program& program) {
  return kernels_.Install(number, program, *input_, *output_, scratch_);
}

absl::Status Slot::WarmUp() {
  const absl::ReaderMutexLock use(&shared_.pool_use_mutex());
  RevocableAccess no_blocks;
  RETURN_IF_ERROR(LayOut({}, no_blocks, nullptr));
  const bool has_phases = config_.info.scratch_bytes > 0;
  if (is_lean_) RETURN_IF_ERROR(Launch(no_blocks, has_phases).status());
  is_lean_ = false;
  return Launch(no_blocks, has_phases).status();
}

absl::Status Slot::GrowGroupBuffer(size_t bytes) {
  const cl::Buffer old = kernels_.groups();  // freed only once no kernel is bound to it
  ASSIGN_OR_RETURN(const cl::Buffer larger, Enlarged(config_.device, old, bytes));
  kernels_.BindGroups(larger);
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Slot::Run(std::span<Block* const> blocks, RevocableAccess& access,
                                   Specializer* specializer) {
  const absl::ReaderMutexLock use(&shared_.pool_use_mutex());
  if (kernels_.pool()() == nullptr) return absl::UnavailableError("its pool's buffer was lost");
  RETURN_IF_ERROR(LayOut(blocks, access, specializer));
  if (!unspecialized_scans_.empty() && specializer->is_eager()) {
    RETURN_IF_ERROR(ChargeScans(0, access, *specializer));
    RETURN_IF_ERROR(LayOut(blocks, access, specializer));
  }
  ASSIGN_OR_RETURN(const uint64_t nanoseconds, Launch(access));
  specialized_kernels_.clear();
  if (!unspecialized_scans_.empty() && !specializer->is_eager()) {
    RETURN_IF_ERROR(ChargeScans(nanoseconds, access, *specializer));
  }
  return nanoseconds;
}

absl::Status Slot::LayOut(std::span<Block* const> blocks, RevocableAccess& access,
                          Specializer* specializer) {
  unspecialized_scans_.clear();
  is_lean_ = kernels_[kLeanKernel]() != nullptr;
  return access.Use([&] {
    packer_.LayOut(blocks, [&](const Block& block, const Block::TaskRef& task) {
      const int number = specializer != nullptr ? ChooseKernel(block, task, *specializer) : 0;
      is_lean_ = is_lean_ && (number != 0 || SuitsLeanKernel(block, task));
      return number;
    });
  });
}

absl::Status Slot::ChargeScans(uint64_t nanoseconds, RevocableAccess& access,
                               Specializer& specializer) {
  for (const UnspecializedScan& scan : unspecialized_scans_) {
    if (!specializer.Charge(scan.defines, nanoseconds / unspecialized_scans_.size())) continue;
    ASSIGN_OR_RETURN(ScanSample sample, Sample(scan, access));
    specializer.Submit(scan.defines, std::move(sample));
  }
  return absl::OkStatus();
}

absl::StatusOr<ScanSample> Slot::Sample(const UnspecializedScan& scan, RevocableAccess& access) {
  // Reading the device's buffers may hang, and the access cannot be held meanwhile.
  Block block;
  RETURN_IF_ERROR(access.Use([&] { block.Append(scan.block->words()); }));
  return TakeSample(
      block, scan.task, config_.tuning, [&](Storage storage, size_t offset, std::span<char> to) {
        if (storage == Storage::kBlockData)
          return access.Use([&] { ReadGathered(*scan.block, offset, to); });
        const cl::Buffer& buffer = storage == Storage::kPool ? kernels_.pool() : kernels_.groups();
        return Check(queue_->enqueueReadBuffer(buffer, CL_TRUE, offset, to.size(), to.data()),
                     "clEnqueueReadBuffer");
      });
}

int Slot::ChooseKernel(const Block& block, const Block::TaskRef& task, Specializer& specializer) {
  // Another kernel is another enqueue, which only a task that fills the device by itself is worth.
  const uint64_t min_rows =
      config_.specializing == Specializing::kAuto ? config_.info.rows_to_fill() : 0;
  std::string defines = SpecializationFor(block, task, config_.tuning, min_rows);
  if (defines.empty()) return 0;
  const std::shared_ptr<const SpecializedKernel> kernel = specializer.Find(defines);
  if (kernel == nullptr) {
    unspecialized_scans_.push_back({std::move(defines), &block, task});
    return 0;
  }
  if (std::ranges::count(specialized_kernels_, kernel) == 0) specialized_kernels_.push_back(kernel);
  return kernel->number;
}

absl::Status Slot::Enqueue(int number) {
  int held_as = number;
  if (is_lean_ && number == 0) held_as = kLeanKernel;
  if (is_lean_ && number == kernels::kRescanPhase) held_as = kLeanRescanKernel;
  const cl::Kernel& kernel = kernels_[held_as];
  const size_t most = config_.max_work_groups();
  size_t groups = std::clamp<size_t>(packer_.unit_count(number), 1, most);
  // PoCL 3.1 loads a kernel anew for a wider grid than any before, and can then abort if another
  // queue is running it. So each kernel starts with the widest.
  if (config_.info.kind == "cpu" && std::exchange(launched_[held_as], kernel()) != kernel()) {
    groups = most;
  }
  return queue_.Launch(TraceNameOf(number), kernel, groups, config_.tuning.group_size);
}

absl::StatusOr<uint64_t> Slot::Launch(RevocableAccess& access, bool runs_every_phase) {
  // After a failure, what was enqueued may still be using the pool, whose lock is about to be
  // released.
  absl::Cleanup drain = [this] { queue_->finish(); };
  RETURN_IF_ERROR(WriteInput(packer_, *input_, access));
  if (const auto [offset, size] = packer_.cleared_bytes();
      size > 0 && packer_.unit_count(kernels::kClearPhase) == 0) {
    RETURN_IF_ERROR(output_->Clear(offset, size));
  }

  const auto enqueue_phase = [&](int phase) {
    return runs_every_phase || packer_.unit_count(phase) > 0 ? Enqueue(phase) : absl::OkStatus();
  };
  RETURN_IF_ERROR(enqueue_phase(kernels::kClearPhase));
  if (packer_.unit_count(0) > 0 || !packer_.has_units()) RETURN_IF_ERROR(Enqueue(0));
  for (const auto& kernel : specialized_kernels_) RETURN_IF_ERROR(Enqueue(kernel->number));
  for (int phase = kernels::kPlacePhase; phase < kernels::kEndOfPhases; ++phase) {
    RETURN_IF_ERROR(enqueue_phase(phase));
  }

  // The wait also flushes the queue.
  ASSIGN_OR_RETURN(const char* output,
                   output_->BeginRead(std::max(packer_.output_bytes(), kWordBytes)));
  ASSIGN_OR_RETURN(const uint64_t nanoseconds, Wait());
  RETURN_IF_ERROR(access.Use([&] { packer_.Unpack(output); }));
  RETURN_IF_ERROR(output_->EndRead());
  std::move(drain).Cancel();
  return nanoseconds;
}

absl::StatusOr<uint64_t> Slot::Wait() {
  RETURN_IF_ERROR(queue_.Wait(/*times_all=*/timeline_ != nullptr));
  if (timeline_ != nullptr) timeline_->Add(index_, queue_.finished());
  uint64_t nanoseconds = 0;
  for (const Command& command : queue_.finished()) {
    if (command.is_kernel) nanoseconds += command.end - command.start;
  }
  return nanoseconds;
}

absl::Status Slot::WritePool(size_t offset, absl::string_view bytes, RevocableAccess& access) {
  char* const host_pool = config_.info.pool.host_memory;
  if (host_pool == nullptr) {
    ASSIGN_OR_RETURN(char* input, input_->BeginWrite(bytes.size()));
    RETURN_IF_ERROR(access.Use([&] { std::ranges::copy(bytes, input); }));
  }
  const absl::MutexLock write(&shared_.pool_write_mutex());
  const absl::WriterMutexLock use(&shared_.pool_use_mutex());
  const cl::Buffer& pool = kernels_.pool();
  // A write that was given up while it waited must not land: its range may be another chunk's now.
  RETURN_IF_ERROR(access.Use([&] {
    if (host_pool != nullptr) std::ranges::copy(bytes, host_pool + offset);
  }));
  // Writing a buffer from its own host memory is how OpenCL is told of a change there.
  absl::Status status = host_pool == nullptr ? input_->EndWriteInto(pool, offset, bytes.size())
                                             : queue_.Write("pool write", pool, offset,
                                                            bytes.size(), host_pool + offset);
  if (status.ok()) status = Wait().status();
  if (!status.ok()) queue_->finish();  // for the same reason as in Launch()
  return status;
}

}  // namespace gpuagg::engine
