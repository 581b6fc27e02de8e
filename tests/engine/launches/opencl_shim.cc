#include "tests/engine/launches/opencl_shim.h"

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>
#include <dlfcn.h>

#include <condition_variable>
#include <mutex>
#include <utility>

namespace gpuagg::test {
namespace {

std::mutex mutex;
std::condition_variable changed;
OpenClCalls calls;
bool is_holding = false;
int held_launches = 0;
int allowed_launches = 0;

void Count(uint64_t OpenClCalls::*counter, uint64_t amount = 1) {
  const std::lock_guard lock(mutex);
  calls.*counter += amount;
}

void WaitWhileHeld() {
  std::unique_lock lock(mutex);
  ++held_launches;
  changed.notify_all();
  changed.wait(lock, [] { return !is_holding || allowed_launches > 0; });
  if (is_holding) --allowed_launches;
  --held_launches;
}

}  // namespace

OpenClCalls TakeOpenClCalls() {
  const std::lock_guard lock(mutex);
  return std::exchange(calls, {});
}

LaunchHold::LaunchHold() {
  const std::lock_guard lock(mutex);
  is_holding = true;
  allowed_launches = 0;
}

LaunchHold::~LaunchHold() {
  const std::lock_guard lock(mutex);
  is_holding = false;
  changed.notify_all();
}

void LaunchHold::AwaitLaunch() const {
  std::unique_lock lock(mutex);
  changed.wait(lock, [] { return held_launches > 0; });
}

bool LaunchHold::HasLaunch() const {
  const std::lock_guard lock(mutex);
  return held_launches > 0;
}

void LaunchHold::Allow(int launches) const {
  const std::lock_guard lock(mutex);
  allowed_launches += launches;
  changed.notify_all();
}

}  // namespace gpuagg::test

using gpuagg::test::Count;
using gpuagg::test::OpenClCalls;

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* code) {
  Count(&OpenClCalls::allocations);
  return REAL(clCreateBuffer)(context, flags, size, host, code);
}

cl_mem clCreateSubBuffer(cl_mem buffer, cl_mem_flags flags, cl_buffer_create_type type,
                         const void* region, cl_int* code) {
  Count(&OpenClCalls::allocations);
  return REAL(clCreateSubBuffer)(buffer, flags, type, region, code);
}

void* clSVMAlloc(cl_context context, cl_svm_mem_flags flags, size_t size, cl_uint alignment) {
  Count(&OpenClCalls::allocations);
  return REAL(clSVMAlloc)(context, flags, size, alignment);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  Count(&OpenClCalls::arguments);
  return REAL(clSetKernelArg)(kernel, index, size, value);
}

cl_int clSetKernelArgSVMPointer(cl_kernel kernel, cl_uint index, const void* value) {
  Count(&OpenClCalls::arguments);
  return REAL(clSetKernelArgSVMPointer)(kernel, index, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint wait_count, const cl_event* waits, cl_event* event) {
  Count(&OpenClCalls::launches);
  gpuagg::test::WaitWhileHeld();
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, wait_count,
                                      waits, event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                           size_t size, void* host, cl_uint wait_count, const cl_event* waits,
                           cl_event* event) {
  Count(&OpenClCalls::transfers);
  return REAL(clEnqueueReadBuffer)(queue, buffer, blocks, offset, size, host, wait_count, waits,
                                   event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                            size_t size, const void* host, cl_uint wait_count,
                            const cl_event* waits, cl_event* event) {
  Count(&OpenClCalls::transfers);
  Count(&OpenClCalls::written_bytes, size);
  return REAL(clEnqueueWriteBuffer)(queue, buffer, blocks, offset, size, host, wait_count, waits,
                                    event);
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                           size_t to_offset, size_t size, cl_uint wait_count, const cl_event* waits,
                           cl_event* event) {
  Count(&OpenClCalls::transfers);
  return REAL(clEnqueueCopyBuffer)(queue, from, to, from_offset, to_offset, size, wait_count, waits,
                                   event);
}

cl_int clEnqueueSVMMemcpy(cl_command_queue queue, cl_bool blocks, void* to, const void* from,
                          size_t size, cl_uint wait_count, const cl_event* waits, cl_event* event) {
  Count(&OpenClCalls::transfers);
  return REAL(clEnqueueSVMMemcpy)(queue, blocks, to, from, size, wait_count, waits, event);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
