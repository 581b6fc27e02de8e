#include "server/device/opencl/shared_context.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "kernels/abi/layout.h"

namespace gpuagg::engine {
namespace {

constexpr cl_mem_flags kHostPoolFlags = CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR;

size_t BufferBytes(size_t pool_bytes) { return pool_bytes + kernels::kTileSlackBytes; }

// Returns a buffer through which kernels read the host's memory. REQUIRES: no other buffer covers
// any of that memory, since OpenCL leaves commands on overlapping buffers undefined.
absl::StatusOr<cl::Buffer> BufferOver(const cl::Context& context, const cl::Device& device,
                                      char* host, size_t bytes) {
  ASSIGN_OR_RETURN(Queue queue, Queue::Make(context, device));
  ASSIGN_OR_RETURN(cl::Buffer buffer, Create<cl::Buffer>(context, kHostPoolFlags, bytes, host));
  RETURN_IF_ERROR(queue.Write("first use", buffer, bytes - 1, 1, host + bytes - 1));
  RETURN_IF_ERROR(queue.Wait());
  return buffer;
}

}  // namespace

// Drivers put off allocating until a buffer's first use. This function and BufferOver() use the new
// buffer on a queue of its own, so that a shortage shows at once and harms no other queue.
absl::StatusOr<cl::Buffer> Enlarged(const cl::Device& device, const cl::Buffer& old, size_t bytes) {
  const cl::Context context = old.getInfo<CL_MEM_CONTEXT>();
  ASSIGN_OR_RETURN(Queue queue, Queue::Make(context, device));
  ASSIGN_OR_RETURN(cl::Buffer larger,
                   Create<cl::Buffer>(context, old.getInfo<CL_MEM_FLAGS>(), bytes, nullptr));
  RETURN_IF_ERROR(queue.Copy(old, larger, 0, old.getInfo<CL_MEM_SIZE>()));
  RETURN_IF_ERROR(queue.Wait());
  return larger;
}

SharedContext::SharedContext(std::vector<cl::Device> parts, PoolInfo pool)
    : parts_(std::move(parts)), pool_(pool), pool_bytes_(std::min(pool.first_bytes, pool.bytes)) {}

absl::StatusOr<std::shared_ptr<SharedContext>> SharedContext::Make(std::vector<cl::Device> parts,
                                                                   PoolInfo pool,
                                                                   bool pool_is_on_host) {
  if (pool_is_on_host) {
    void* memory = mmap(nullptr, BufferBytes(pool.bytes), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the host has no room for a pool of ", pool.bytes, " bytes (--pool-bytes)"));
    }
    pool.host_memory = static_cast<char*>(memory);
  }
  return std::shared_ptr<SharedContext>(new SharedContext(std::move(parts), pool));
}

SharedContext::~SharedContext() {
  buffer_ = cl::Buffer();
  if (pool_.host_memory != nullptr) munmap(pool_.host_memory, BufferBytes(pool_.bytes));
}

absl::StatusOr<cl::Context> SharedContext::Open() {
  const absl::MutexLock lock(&mutex_);
  if (keeps_context() && buffer_() != nullptr) return context_;
  buffer_ = cl::Buffer();
  if (!keeps_context() || context_() == nullptr) {
    context_ = cl::Context();
    ASSIGN_OR_RETURN(context_, Create<cl::Context>(parts_, nullptr, nullptr, nullptr));
  }
  const cl_mem_flags flags = pool_.host_memory != nullptr ? kHostPoolFlags : CL_MEM_READ_ONLY;
  ASSIGN_OR_RETURN(
      buffer_, Create<cl::Buffer>(context_, flags, BufferBytes(pool_bytes_), pool_.host_memory));
  return context_;
}

void SharedContext::Attach(KernelSet& kernels) {
  const absl::MutexLock lock(&mutex_);
  kernels.BindPool(buffer_);
  attached_.push_back(&kernels);
}

void SharedContext::Detach(KernelSet& kernels) {
  const absl::MutexLock lock(&mutex_);
  std::erase(attached_, &kernels);
}

absl::Status SharedContext::GrowPool(size_t bytes) {
  const absl::MutexLock write(&pool_write_mutex_);
  cl::Buffer old;  // declared here to be freed after launches have resumed
  {
    const absl::MutexLock lock(&mutex_);
    if (bytes <= pool_bytes_) return absl::OkStatus();
    if (pool_.host_memory == nullptr) old = buffer_;
  }
  if (pool_.host_memory != nullptr) return GrowPoolOnHost(bytes);
  ASSIGN_OR_RETURN(const cl::Buffer larger, Enlarged(parts_[0], old, BufferBytes(bytes)));
  const absl::WriterMutexLock use(&pool_use_mutex_);
  const absl::MutexLock lock(&mutex_);
  Bind(larger);
  pool_bytes_ = bytes;
  return absl::OkStatus();
}

// Two buffers must not cover the same memory, so the old one is released before the new is made.
absl::Status SharedContext::GrowPoolOnHost(size_t bytes) {
  const absl::WriterMutexLock use(&pool_use_mutex_);
  const absl::MutexLock lock(&mutex_);
  Bind(cl::Buffer());
  absl::StatusOr<cl::Buffer> buffer =
      BufferOver(context_, parts_[0], pool_.host_memory, BufferBytes(bytes));
  const absl::Status status = buffer.status();
  if (status.ok()) {
    pool_bytes_ = bytes;
  } else {
    buffer = BufferOver(context_, parts_[0], pool_.host_memory, BufferBytes(pool_bytes_));
  }
  // Without any buffer, the next launch fails and the device is opened again.
  if (buffer.ok()) Bind(*buffer);
  return status;
}

void SharedContext::Bind(const cl::Buffer& buffer) {
  for (KernelSet* kernels : attached_) kernels->BindPool(buffer);
  buffer_ = buffer;
}

}  // namespace gpuagg::engine
