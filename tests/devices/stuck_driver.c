// For LD_PRELOAD. While the file that STUCK_WHILE names exists, a launch hangs, and says so there.

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint wait_count, const cl_event* waits, cl_event* event) {
  while (truncate(getenv("STUCK_WHILE"), 1) == 0) usleep(1000);
  __typeof__(clEnqueueNDRangeKernel)* real = dlsym(RTLD_NEXT, "clEnqueueNDRangeKernel");
  return real(queue, kernel, dimensions, offset, global, local, wait_count, waits, event);
}
