#include "server/device/opencl/arena.h"

#include <cstring>
#include <utility>

#include "kernels/abi/layout.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

using enum Command::Kind;

absl::StatusOr<char*> Map(Queue& queue, const cl::Buffer& buffer, cl_map_flags flags,
                          size_t bytes) {
  cl_int code = CL_SUCCESS;
  void* host =
      queue->enqueueMapBuffer(buffer, CL_TRUE, flags, 0, bytes, nullptr, queue.Record(kMap), &code);
  RETURN_IF_ERROR(Check(code, "clEnqueueMapBuffer"));
  return static_cast<char*>(host);
}

absl::Status Write(Queue& queue, Command::Kind kind, const cl::Buffer& buffer, size_t offset,
                   size_t bytes, const char* host) {
  return Check(
      queue->enqueueWriteBuffer(buffer, CL_FALSE, offset, bytes, host, nullptr, queue.Record(kind)),
      "clEnqueueWriteBuffer");
}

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
  absl::Status EndWriteInto(const cl::Buffer& buffer, size_t offset, size_t bytes) override {
    return Write(queue_, kPoolWrite, buffer, offset, bytes, memory_);
  }
  absl::Status Clear(size_t offset, size_t bytes) override {
    std::memset(memory_ + offset, 0, bytes);
    return absl::OkStatus();
  }
  absl::StatusOr<const char*> BeginRead(size_t /*bytes*/) override {
    RETURN_IF_ERROR(Check(queue_->finish(), "clFinish"));
    return memory_;
  }
  absl::Status EndRead() override { return absl::OkStatus(); }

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
    return Check(queue_->enqueueFillBuffer(buffer_, cl_ulong{0}, offset, bytes, nullptr,
                                           queue_.Record(kClear)),
                 "clEnqueueFillBuffer");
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
    if (mapped_ != nullptr) Unmap(nullptr).IgnoreError();
  }

  absl::StatusOr<char*> BeginWrite(size_t bytes) override {
    ASSIGN_OR_RETURN(mapped_, Map(queue_, buffer_, CL_MAP_WRITE_INVALIDATE_REGION, bytes));
    return mapped_;
  }
  absl::Status EndWrite(size_t /*bytes*/) override { return Unmap(queue_.Record(kUnmap)); }
  absl::Status EndWriteInto(const cl::Buffer& buffer, size_t offset, size_t bytes) override {
    RETURN_IF_ERROR(EndWrite(bytes));
    return Check(queue_->enqueueCopyBuffer(buffer_, buffer, 0, offset, bytes, nullptr,
                                           queue_.Record(kPoolWrite)),
                 "clEnqueueCopyBuffer");
  }
  absl::StatusOr<const char*> BeginRead(size_t bytes) override {
    ASSIGN_OR_RETURN(mapped_, Map(queue_, buffer_, CL_MAP_READ, bytes));
    return mapped_;
  }
  // The next launch learns whether it worked.
  absl::Status EndRead() override { return Unmap(queue_.Record(kUnmap)); }

 private:
  absl::Status Unmap(cl::Event* event) {
    return Check(
        queue_->enqueueUnmapMemObject(buffer_, std::exchange(mapped_, nullptr), nullptr, event),
        "clEnqueueUnmapMemObject");
  }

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

  absl::StatusOr<char*> BeginWrite(size_t /*bytes*/) override { return host_; }
  absl::Status EndWrite(size_t bytes) override {
    return Write(queue_, kWrite, buffer_, 0, bytes, host_);
  }
  absl::Status EndWriteInto(const cl::Buffer& buffer, size_t offset, size_t bytes) override {
    return Write(queue_, kPoolWrite, buffer, offset, bytes, host_);
  }
  absl::StatusOr<const char*> BeginRead(size_t bytes) override {
    // During a blocking read, NVIDIA's driver keeps the other queues' commands from starting.
    RETURN_IF_ERROR(Check(queue_->enqueueReadBuffer(buffer_, CL_FALSE, 0, bytes, host_, nullptr,
                                                    queue_.Record(kRead)),
                          "clEnqueueReadBuffer"));
    RETURN_IF_ERROR(Check(queue_->finish(), "clFinish"));
    return host_;
  }
  absl::Status EndRead() override { return absl::OkStatus(); }

 private:
  cl::Buffer pinned_;
  char* host_;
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
  cl_int code = CL_SUCCESS;
  cl::Buffer in_host(context, access | CL_MEM_ALLOC_HOST_PTR, bytes, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));
  if (mode == MemoryMode::kMapped) return std::make_unique<MappedArena>(queue, std::move(in_host));

  cl::Buffer on_device(context, access, bytes, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));
  ASSIGN_OR_RETURN(char* host, Map(queue, in_host, CL_MAP_READ | CL_MAP_WRITE, bytes));
  return std::make_unique<StagedArena>(queue, std::move(on_device), std::move(in_host), host);
}

}  // namespace gpuagg::engine
