#include "server/device/opencl/growth.h"

#include "server/base/status.h"

namespace gpuagg::engine {

absl::StatusOr<cl::Buffer> Enlarged(const cl::Device& device, const cl::Buffer& old, size_t bytes) {
  const cl::Context context = old.getInfo<CL_MEM_CONTEXT>();
  cl_int code = CL_SUCCESS;
  const cl::CommandQueue queue(context, device, 0, &code);
  RETURN_IF_ERROR(Check(code, "clCreateCommandQueue"));
  cl::Buffer larger(context, old.getInfo<CL_MEM_FLAGS>(), bytes, nullptr, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));
  cl::Event used;
  code = queue.enqueueCopyBuffer(old, larger, 0, 0, old.getInfo<CL_MEM_SIZE>(), nullptr, &used);
  RETURN_IF_ERROR(Check(code, "clEnqueueCopyBuffer"));
  RETURN_IF_ERROR(Check(used.wait(), "clWaitForEvents"));
  return larger;
}

absl::StatusOr<cl::Buffer> BufferOver(const cl::Context& context, const cl::Device& device,
                                      char* host, size_t bytes) {
  cl_int code = CL_SUCCESS;
  const cl::CommandQueue queue(context, device, 0, &code);
  RETURN_IF_ERROR(Check(code, "clCreateCommandQueue"));
  cl::Buffer buffer(context, CL_MEM_READ_ONLY | CL_MEM_USE_HOST_PTR, bytes, host, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));
  cl::Event used;
  code = queue.enqueueWriteBuffer(buffer, CL_FALSE, bytes - 1, 1, host + bytes - 1, nullptr, &used);
  RETURN_IF_ERROR(Check(code, "clEnqueueWriteBuffer"));
  RETURN_IF_ERROR(Check(used.wait(), "clWaitForEvents"));
  return buffer;
}

}  // namespace gpuagg::engine
