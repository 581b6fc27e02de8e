#include "server/device/growth.h"

#include "server/core/status.h"

namespace gpuagg::engine {

absl::StatusOr<cl::Buffer> Enlarged(const cl::Device& device, const cl::Buffer& old, size_t bytes) {
  const cl::Context context = old.getInfo<CL_MEM_CONTEXT>();
  char* const host = static_cast<char*>(old.getInfo<CL_MEM_HOST_PTR>());
  cl_int code = CL_SUCCESS;
  const cl::CommandQueue queue(context, device, 0, &code);
  RETURN_IF_ERROR(Check(code, "clCreateCommandQueue"));
  cl::Buffer larger(context, old.getInfo<CL_MEM_FLAGS>(), bytes, host, &code);
  RETURN_IF_ERROR(Check(code, "clCreateBuffer"));

  // Drivers put off allocating until a buffer's first use, so a shortage shows only here.
  cl::Event used;
  if (host == nullptr) {
    code = queue.enqueueCopyBuffer(old, larger, 0, 0, old.getInfo<CL_MEM_SIZE>(), nullptr, &used);
  } else {
    code =
        queue.enqueueWriteBuffer(larger, CL_FALSE, bytes - 1, 1, host + bytes - 1, nullptr, &used);
  }
  RETURN_IF_ERROR(Check(code, host == nullptr ? "clEnqueueCopyBuffer" : "clEnqueueWriteBuffer"));
  RETURN_IF_ERROR(Check(used.wait(), "clWaitForEvents"));
  return larger;
}

}  // namespace gpuagg::engine
