#include "server/device/opencl/board.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "kernels/abi/layout.h"
#include "server/base/status.h"
#include "server/device/opencl/growth.h"

namespace gpuagg::engine {
namespace {

size_t BufferBytes(size_t pool_bytes) { return pool_bytes + kernels::kTileSlackBytes; }

}  // namespace

Board::Board(std::vector<cl::Device> parts, PoolInfo pool)
    : parts_(std::move(parts)), pool_(pool), pool_bytes_(std::min(pool.first_bytes, pool.bytes)) {}

absl::StatusOr<std::shared_ptr<Board>> Board::Make(std::vector<cl::Device> parts, PoolInfo pool,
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
  return std::shared_ptr<Board>(new Board(std::move(parts), pool));
}

Board::~Board() {
  buffer_ = cl::Buffer();
  if (pool_.host_memory != nullptr) munmap(pool_.host_memory, BufferBytes(pool_.bytes));
}

absl::StatusOr<cl::Context> Board::Open() {
  const absl::MutexLock lock(&mutex_);
  if (keeps_context() && buffer_() != nullptr) return context_;
  buffer_ = cl::Buffer();
  cl_int code = CL_SUCCESS;
  if (!keeps_context() || context_() == nullptr) {
    context_ = cl::Context();
    context_ = cl::Context(parts_, nullptr, nullptr, nullptr, &code);
    RETURN_IF_ERROR(Check(code, "clCreateContext"));
  }
  const cl_mem_flags placement = pool_.host_memory != nullptr ? CL_MEM_USE_HOST_PTR : 0;
  buffer_ = cl::Buffer(context_, CL_MEM_READ_ONLY | placement, BufferBytes(pool_bytes_),
                       pool_.host_memory, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));
  return context_;
}

void Board::Attach(KernelSet& kernels) {
  const absl::MutexLock lock(&mutex_);
  kernels.BindPool(buffer_);
  attached_.push_back(&kernels);
}

void Board::Detach(KernelSet& kernels) {
  const absl::MutexLock lock(&mutex_);
  std::erase(attached_, &kernels);
}

absl::Status Board::GrowPool(size_t bytes) {
  const absl::MutexLock contents(&pool_contents_);
  cl::Buffer old;  // freed once the launches go on
  {
    const absl::MutexLock lock(&mutex_);
    if (bytes <= pool_bytes_) return absl::OkStatus();
    if (pool_.host_memory == nullptr) old = buffer_;
  }
  if (pool_.host_memory != nullptr) return CoverMoreOfHost(bytes);
  ASSIGN_OR_RETURN(const cl::Buffer larger, Enlarged(parts_[0], old, BufferBytes(bytes)));
  const absl::WriterMutexLock turn(&pool_turn_);
  const absl::MutexLock lock(&mutex_);
  Bind(larger);
  pool_bytes_ = bytes;
  return absl::OkStatus();
}

// Two buffers must not cover the same memory, so the old one is released before the new is made.
absl::Status Board::CoverMoreOfHost(size_t bytes) {
  const absl::WriterMutexLock turn(&pool_turn_);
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

void Board::Bind(const cl::Buffer& buffer) {
  for (KernelSet* kernels : attached_) kernels->BindPool(buffer);
  buffer_ = buffer;
}

}  // namespace gpuagg::engine
