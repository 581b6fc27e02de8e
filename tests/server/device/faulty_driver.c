// For LD_PRELOAD: gives the real OpenCL driver the faults and limits that these variables ask for.
//
//   FAKE_GPU      The first device claims to be a GPU with this version, such as "OpenCL 1.1".
//                 It has 2 GiB of the host's memory, and 217 MB in one buffer, as a Vega 8 does.
//   VICTIM        The kernels that the next two strike: "gpu", "specialized" or, by default, all.
//   MISCOMPILES   If set, they count rows wrongly.
//   STUCK_WHILE   While this file exists their launches hang, and say so there.
//   BUFFER_LOG    This file gets the size of each buffer that is made, one a line.
//   PINS_AT_MOST  A buffer over more bytes of host memory than this is refused.
//   SPOILED_BY    Once a launch finds this file, every launch fails until a new context is made.
//
// It always refuses a buffer over host memory that another buffer covers, which is undefined.

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

enum { kGpuBufferBytes = 217000000, kMaxHostBuffers = 64 };

static atomic_bool is_spoiled;

// The buffers over host memory to which the program has references.
static struct {
  cl_mem buffer;
  const char* start;
  const char* end;
  int references;
} host_buffers[kMaxHostBuffers];
static pthread_mutex_t host_buffers_mutex = PTHREAD_MUTEX_INITIALIZER;

// Returns false if it overlaps another.
static bool add_host_buffer(cl_mem buffer, const char* start, size_t size) {
  pthread_mutex_lock(&host_buffers_mutex);
  int place = -1;
  bool overlaps = false;
  for (int i = 0; i < kMaxHostBuffers; ++i) {
    if (host_buffers[i].references == 0) {
      place = i;
    } else if (start < host_buffers[i].end && host_buffers[i].start < start + size) {
      overlaps = true;
    }
  }
  if (place < 0) abort();
  host_buffers[place].buffer = buffer;
  host_buffers[place].start = start;
  host_buffers[place].end = start + size;
  host_buffers[place].references = overlaps ? 0 : 1;
  pthread_mutex_unlock(&host_buffers_mutex);
  return !overlaps;
}

static void count_references(cl_mem buffer, int more) {
  pthread_mutex_lock(&host_buffers_mutex);
  for (int i = 0; i < kMaxHostBuffers; ++i) {
    if (host_buffers[i].buffer == buffer && host_buffers[i].references > 0) {
      host_buffers[i].references += more;
    }
  }
  pthread_mutex_unlock(&host_buffers_mutex);
}

cl_int clRetainMemObject(cl_mem buffer) {
  count_references(buffer, 1);
  return REAL(clRetainMemObject)(buffer);
}

cl_int clReleaseMemObject(cl_mem buffer) {
  count_references(buffer, -1);
  return REAL(clReleaseMemObject)(buffer);
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count,
                           const cl_device_id* devices,
                           void (*notify)(const char*, const void*, size_t, void*), void* data,
                           cl_int* code) {
  is_spoiled = false;
  return REAL(clCreateContext)(properties, count, devices, notify, data, code);
}

static bool is_fake_gpu(cl_device_id device) {
  cl_platform_id platform = NULL;
  cl_device_id first = NULL;
  return getenv("FAKE_GPU") != NULL && clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS &&
         clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &first, NULL) == CL_SUCCESS &&
         device == first;
}

static bool is_on_fake_gpu(cl_context context) {
  cl_device_id device = NULL;
  clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof(cl_device_id), (void*)&device, NULL);
  return is_fake_gpu(device);
}

static bool is_victim(cl_context context, const char* source) {
  const char* victim = getenv("VICTIM");
  if (victim == NULL) return true;
  if (strcmp(victim, "gpu") == 0) return is_on_fake_gpu(context);
  return strstr(source, "#define SHARED_STEPS") != NULL;
}

static bool runs_victim(cl_kernel kernel) {
  cl_context context = NULL;
  cl_program program = NULL;
  size_t size = 0;
  clGetKernelInfo(kernel, CL_KERNEL_CONTEXT, sizeof(cl_context), (void*)&context, NULL);
  clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), (void*)&program, NULL);
  clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &size);
  char* source = calloc(size + 1, 1);
  clGetProgramInfo(program, CL_PROGRAM_SOURCE, size, source, NULL);
  const bool result = is_victim(context, source);
  free(source);
  return result;
}

static cl_int answer(const void* given, size_t given_size, void* value, size_t* size_out) {
  if (value != NULL) memcpy(value, given, given_size);
  if (size_out != NULL) *size_out = given_size;
  return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value,
                       size_t* size_out) {
  const char* version = getenv("FAKE_GPU");
  cl_ulong number = 0;
  if (name == CL_DEVICE_TYPE) number = CL_DEVICE_TYPE_GPU;
  if (name == CL_DEVICE_GLOBAL_MEM_SIZE) number = 2UL << 30;
  if (name == CL_DEVICE_MAX_MEM_ALLOC_SIZE) number = kGpuBufferBytes;
  if (version != NULL && is_fake_gpu(device)) {
    if (number != 0) return answer(&number, sizeof number, value, size_out);
    if (name == CL_DEVICE_NAME) return answer("Fake GPU", sizeof "Fake GPU", value, size_out);
    if (name == CL_DEVICE_VERSION) return answer(version, strlen(version) + 1, value, size_out);
  }
  return REAL(clGetDeviceInfo)(device, name, size, value, size_out);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* code) {
  const char* path = getenv("BUFFER_LOG");
  FILE* log = path == NULL ? NULL : fopen(path, "a");
  if (log != NULL) {
    fprintf(log, "%zu\n", size);
    fclose(log);
  }
  // The real driver refuses a size of 0 with the same error.
  if (size > kGpuBufferBytes && is_on_fake_gpu(context)) size = 0;
  const char* pinned = getenv("PINS_AT_MOST");
  if (pinned != NULL && host != NULL && size > strtoull(pinned, NULL, 10)) size = 0;
  cl_mem buffer = REAL(clCreateBuffer)(context, flags, size, host, code);
  if (buffer == NULL || !(flags & CL_MEM_USE_HOST_PTR) || add_host_buffer(buffer, host, size)) {
    return buffer;
  }
  REAL(clReleaseMemObject)(buffer);
  *code = CL_INVALID_HOST_PTR;
  return NULL;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const size_t* lengths, cl_int* code) {
  if (getenv("MISCOMPILES") == NULL || !is_victim(context, texts[0])) {
    return REAL(clCreateProgramWithSource)(context, count, texts, lengths, code);
  }
  const char* spoiled[] = {"#undef popcount\n#define popcount(bits) ((bits) != 0)\n", texts[0]};
  return REAL(clCreateProgramWithSource)(context, 2, spoiled, NULL, code);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint wait_count, const cl_event* waits, cl_event* event) {
  const char* spoiler = getenv("SPOILED_BY");
  if (spoiler != NULL && access(spoiler, F_OK) == 0) is_spoiled = true;
  if (is_spoiled) return CL_OUT_OF_RESOURCES;
  const char* stuck = getenv("STUCK_WHILE");
  if (stuck != NULL && access(stuck, F_OK) == 0 && runs_victim(kernel)) {
    while (truncate(stuck, 1) == 0) usleep(1000);
  }
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, wait_count,
                                      waits, event);
}
