#include "server/device/opencl/arena.h"

#include <cstring>
#include <utility>

#include "kernels/abi/layout.h"

namespace gpuagg::engine {
namespace {

// Fine-grained shared memory: both sides use one address, and only wait for each other.
class SvmArena final : public Arena {
 public:
  SvmArena(cl::Context context, Queue& queue, char* memory)
      : context_(std::move(context)), queue_(queue), memory_(memory) {}
  ~SvmArena() override { clSVMFree(context_(), memory_); }

  absl::Status Bind(cl::Kernel& kernel, cl_uint argument) override {
    return Check(clSetKernelArgSVMPointer(kernel(), argument, memory_), "clSetKernelArgSVMPointer");
  }
  absl::StatusOr<char*> BeginWrite(size_t /*bytes*/) override { return memory_; }
  absl::Status EndWrite(size_t /*bytes*/) override { return absl::OkStatus(); }
  absl::Status EndWriteInto(const cl::Buffer& pool, size_t offset, size_t bytes) override {
    return queue_.Write("pool write", pool, offset, bytes, memory_);
  }
  absl::Status Clear(size_t offset, size_t bytes) override {
    std::memset(memory_ + offset, 0, bytes);
    return absl::OkStatus();
  }
  absl::StatusOr<const char*> BeginRead(size_t /*bytes*/) override {
    RETURN_IF_ERROR(Check(queue_->finish(), "clFinish"));
    return memory_;
  }

 private:
  cl::Context context_;
  Queue& queue_;
  char* memory_;
};

class BufferArena : public Arena {
 public:
  BufferArena(Queue& queue, cl::Buffer buffer) : queue_(queue), buffer_(std::move(buffer)) {}

  absl::Status Bind(cl::Kernel& kernel, cl_uint argument) override {
    return Check(kernel.setArg(argument, buffer_), "clSetKernelArg");
  }
  absl::Status Clear(size_t offset, size_t bytes) override {
    return queue_.Clear(buffer_, offset, bytes);
  }

 protected:
  Queue& queue_;
  cl::Buffer buffer_;
};

// A buffer in host memory, which may not be mapped while a kernel uses it.
class MappedArena final : public BufferArena {
 public:
  using BufferArena::BufferArena;
  ~MappedArena() override {
    if (mapped_ != nullptr) Unmap().IgnoreError();
  }

  absl::StatusOr<char*> BeginWrite(size_t bytes) override {
    ASSIGN_OR_RETURN(mapped_, queue_.Map(buffer_, CL_MAP_WRITE_INVALIDATE_REGION, bytes));
    return mapped_;
  }
  absl::Status EndWrite(size_t /*bytes*/) override { return Unmap(); }
  absl::Status EndWriteInto(const cl::Buffer& pool, size_t offset, size_t bytes) override {
    RETURN_IF_ERROR(EndWrite(bytes));
    return queue_.Copy(buffer_, pool, offset, bytes);
  }
  absl::StatusOr<const char*> BeginRead(size_t bytes) override {
    ASSIGN_OR_RETURN(mapped_, queue_.Map(buffer_, CL_MAP_READ, bytes));
    return mapped_;
  }
  // If the unmapping fails, the next launch's wait reports it.
  absl::Status EndRead() override { return Unmap(); }

 private:
  absl::Status Unmap() { return queue_.Unmap(buffer_, std::exchange(mapped_, nullptr)); }

  char* mapped_ = nullptr;
};

// A buffer in device memory, copied from or to pinned host memory.
class StagedArena final : public BufferArena {
 public:
  StagedArena(Queue& queue, cl::Buffer buffer, cl::Buffer pinned, char* host)
      : BufferArena(queue, std::move(buffer)), pinned_(std::move(pinned)), host_(host) {}
  ~StagedArena() override {
    queue_->enqueueUnmapMemObject(pinned_, host_);
    queue_->finish();
  }

  absl::StatusOr<char*> BeginWrite(size_t /*bytes*/) override {
    sent_bytes_ = 0;
    return host_;
  }
  bool is_staged() const override { return true; }
  absl::Status SendEarly(size_t end) override {
    RETURN_IF_ERROR(SendUpTo(end));
    return Check(queue_->flush(), "clFlush");
  }
  absl::Status EndWrite(size_t bytes) override { return SendUpTo(bytes); }
  absl::Status EndWriteInto(const cl::Buffer& pool, size_t offset, size_t bytes) override {
    return queue_.Write("pool write", pool, offset, bytes, host_);
  }
  absl::StatusOr<const char*> BeginRead(size_t bytes) override {
    RETURN_IF_ERROR(queue_.Read(buffer_, 0, bytes, host_));
    return host_;
  }

 private:
  absl::Status SendUpTo(size_t end) {
    const size_t first = std::exchange(sent_bytes_, end);
    return queue_.Write("write", buffer_, first, end - first, host_ + first);
  }

  cl::Buffer pinned_;
  char* host_;
  size_t sent_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Arena>> MakeArena(MemoryMode mode, Queue& queue, cl_mem_flags access,
                                                 size_t bytes) {
  const cl::Context context = queue->getInfo<CL_QUEUE_CONTEXT>();
  if (mode == MemoryMode::kSvm) {
    void* memory = clSVMAlloc(context(), access | CL_MEM_SVM_FINE_GRAIN_BUFFER, bytes,
                              kernels::kColumnAlignmentBytes);
    if (memory == nullptr) return Check(CL_MEM_OBJECT_ALLOCATION_FAILURE, "clSVMAlloc");
    return std::make_unique<SvmArena>(context, queue, static_cast<char*>(memory));
  }
  ASSIGN_OR_RETURN(cl::Buffer in_host,
                   Create<cl::Buffer>(context, access | CL_MEM_ALLOC_HOST_PTR, bytes, nullptr));
  if (mode == MemoryMode::kMapped) return std::make_unique<MappedArena>(queue, std::move(in_host));

  ASSIGN_OR_RETURN(cl::Buffer on_device, Create<cl::Buffer>(context, access, bytes, nullptr));
  ASSIGN_OR_RETURN(char* host, queue.Map(in_host, CL_MAP_READ | CL_MAP_WRITE, bytes));
  return std::make_unique<StagedArena>(queue, std::move(on_device), std::move(in_host), host);
}

}  // namespace gpuagg::engine
