#include "server/device/board.h"

#include <sys/mman.h>

#include <utility>

#include "kernels/layout.h"
#include "server/core/status.h"

namespace gpuagg::engine {
namespace {

size_t BufferBytes(const PoolInfo& pool) { return pool.bytes + kernels::kTileSlackBytes; }

}  // namespace

Board::Board(std::vector<cl::Device> parts, PoolInfo pool)
    : parts_(std::move(parts)), pool_(pool) {}

absl::StatusOr<std::shared_ptr<Board>> Board::Make(std::vector<cl::Device> parts, PoolInfo pool,
                                                   bool pool_is_on_host) {
  if (pool_is_on_host) {
    void* memory = mmap(nullptr, BufferBytes(pool), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the host has no room for a pool of ", pool.bytes, " bytes (--pool-bytes)"));
    }
    pool.host_memory = static_cast<char*>(memory);
    pool.is_pageable = (parts[0].getInfo<CL_DEVICE_TYPE>() & CL_DEVICE_TYPE_CPU) != 0;
  }
  return std::shared_ptr<Board>(new Board(std::move(parts), pool));
}

Board::~Board() {
  handles_ = {};
  if (pool_.host_memory != nullptr) munmap(pool_.host_memory, BufferBytes(pool_));
}

absl::StatusOr<Board::Handles> Board::Open() {
  const absl::MutexLock lock(&mutex_);
  if (keeps_handles() && handles_.pool() != nullptr) return handles_;
  handles_ = {};
  cl_int code = CL_SUCCESS;
  const cl::Context context(parts_, nullptr, nullptr, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clCreateContext"));
  const cl_mem_flags placement = pool_.host_memory != nullptr ? CL_MEM_USE_HOST_PTR : 0;
  const cl::Buffer pool(context, CL_MEM_READ_ONLY | placement, BufferBytes(pool_),
                        pool_.host_memory, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));
  return handles_ = {context, pool};
}

}  // namespace gpuagg::engine
