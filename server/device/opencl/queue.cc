#include "server/device/opencl/queue.h"

#include "absl/cleanup/cleanup.h"

namespace gpuagg::engine {

absl::StatusOr<Queue> Queue::Make(const cl::Context& context, const cl::Device& device) {
  ASSIGN_OR_RETURN(auto queue,
                   Create<cl::CommandQueue>(context, device, CL_QUEUE_PROFILING_ENABLE));
  return Queue(std::move(queue));
}

cl::Event* Queue::Record(Command command) {
  if (events_.empty()) commands_.clear();
  commands_.push_back(command);
  return &events_.emplace_back();
}

absl::Status Queue::Write(const char* name, const cl::Buffer& to, size_t offset, size_t bytes,
                          const void* from) {
  return Check(
      queue_.enqueueWriteBuffer(to, CL_FALSE, offset, bytes, from, nullptr, Record({name})),
      "clEnqueueWriteBuffer");
}

absl::Status Queue::Copy(const cl::Buffer& from, const cl::Buffer& to, size_t to_offset,
                         size_t bytes) {
  return Check(
      queue_.enqueueCopyBuffer(from, to, 0, to_offset, bytes, nullptr, Record({"pool write"})),
      "clEnqueueCopyBuffer");
}

absl::Status Queue::Clear(const cl::Buffer& buffer, size_t offset, size_t bytes) {
  return Check(
      queue_.enqueueFillBuffer(buffer, cl_ulong{0}, offset, bytes, nullptr, Record({"clear"})),
      "clEnqueueFillBuffer");
}

absl::Status Queue::Launch(const char* name, const cl::Kernel& kernel, size_t groups,
                           size_t group_size) {
  return Check(queue_.enqueueNDRangeKernel(kernel, cl::NullRange, groups * group_size, group_size,
                                           nullptr, Record({.name = name, .is_kernel = true})),
               "clEnqueueNDRangeKernel");
}

absl::Status Queue::Unmap(const cl::Buffer& buffer, char* host) {
  return Check(queue_.enqueueUnmapMemObject(buffer, host, nullptr, Record({"unmap"})),
               "clEnqueueUnmapMemObject");
}

absl::Status Queue::Read(const cl::Buffer& from, size_t offset, size_t bytes, void* to) {
  // During a blocking read, NVIDIA's driver keeps the other queues' commands from starting.
  RETURN_IF_ERROR(
      Check(queue_.enqueueReadBuffer(from, CL_FALSE, offset, bytes, to, nullptr, Record({"read"})),
            "clEnqueueReadBuffer"));
  return Check(queue_.finish(), "clFinish");
}

absl::StatusOr<char*> Queue::Map(const cl::Buffer& buffer, cl_map_flags flags, size_t bytes) {
  cl_int code = CL_SUCCESS;
  void* host =
      queue_.enqueueMapBuffer(buffer, CL_TRUE, flags, 0, bytes, nullptr, Record({"map"}), &code);
  RETURN_IF_ERROR(Check(code, "clEnqueueMapBuffer"));
  return static_cast<char*>(host);
}

absl::Status Queue::Wait(bool times_all) {
  const absl::Cleanup forget = [this] { events_.clear(); };
  RETURN_IF_ERROR(Check(cl::WaitForEvents(events_), "clWaitForEvents"));
  for (size_t i = 0; i < commands_.size(); ++i) {
    Command& command = commands_[i];
    if (!times_all && !command.is_kernel) continue;
    RETURN_IF_ERROR(Check(events_[i].getProfilingInfo(CL_PROFILING_COMMAND_START, &command.start),
                          "clGetEventProfilingInfo"));
    RETURN_IF_ERROR(Check(events_[i].getProfilingInfo(CL_PROFILING_COMMAND_END, &command.end),
                          "clGetEventProfilingInfo"));
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
