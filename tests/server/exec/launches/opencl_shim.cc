#include "tests/server/exec/launches/opencl_shim.h"

#define CL_TARGET_OPENCL_VERSION 200
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <dlfcn.h>

#include <condition_variable>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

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

struct FaultState {
  Fault::Kind kind;
  int positions_left;
  cl_int error;
  std::string victim;
  bool is_resumed = false;
};
std::optional<FaultState> fault;

// Returns the error, if the call is to fail.
std::optional<cl_int> Strikes(const std::string& call) {
  std::unique_lock lock(mutex);
  if (!fault || fault->positions_left-- != 0) return std::nullopt;
  fault->victim = call;
  if (fault->kind == Fault::Kind::kError) return fault->error;
  changed.wait(lock, [] { return !fault || fault->is_resumed; });
  return std::nullopt;
}

bool InjectsErrors() {
  const std::lock_guard lock(mutex);
  return fault && fault->kind == Fault::Kind::kError;
}

// For a call that enqueues. `enqueue` is the real one.
template <typename Enqueue>
cl_int Pass(const std::string& call, cl_command_queue queue, cl_event* event, Enqueue enqueue) {
  if (const auto error = Strikes(call)) return *error;
  const auto later_error = InjectsErrors() ? Strikes(call + " later") : std::nullopt;
  if (!later_error) return enqueue();
  if (event == nullptr) return CL_SUCCESS;
  cl_context context = nullptr;
  clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), static_cast<void*>(&context),
                        nullptr);
  *event = clCreateUserEvent(context, nullptr);
  return clSetUserEventStatus(*event, *later_error);
}

void WaitWhileFaulty() {
  std::unique_lock lock(mutex);
  changed.wait(lock, [] { return !fault || fault->victim.empty(); });
}

thread_local std::vector<uint64_t> stray_memory;

struct Shortage {
  uint64_t bytes;
  bool is_lazy;
};
std::optional<Shortage> shortage;

bool IsShortOf(size_t bytes, bool is_lazy) {
  const std::lock_guard lock(mutex);
  return shortage && shortage->is_lazy == is_lazy && bytes > shortage->bytes;
}

bool LacksMemory(cl_mem buffer) {
  size_t bytes = 0;
  clGetMemObjectInfo(buffer, CL_MEM_SIZE, sizeof bytes, &bytes, nullptr);
  return IsShortOf(bytes, /*is_lazy=*/true);
}

bool spoils_sums = false;
cl_device_id spoilt_device = nullptr;

// Counts, places and keys are left alone, since the host acts on those.
void SpoilSums(cl_command_queue queue, std::span<uint64_t> words) {
  cl_device_id device = nullptr;
  clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), static_cast<void*>(&device),
                        nullptr);
  const std::lock_guard lock(mutex);
  if (!spoils_sums) return;
  if (spoilt_device == nullptr) spoilt_device = device;
  if (device != spoilt_device) return;
  for (uint64_t& word : words) word += word >> 24 != 0 && word >> 48 == 0 ? 1 : 0;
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

Fault::Fault(Kind kind, int position, std::optional<int> error) {
  const std::lock_guard lock(mutex);
  fault = {kind, position, error.value_or(CL_OUT_OF_RESOURCES)};
}

Fault::~Fault() {
  const std::lock_guard lock(mutex);
  fault.reset();
  changed.notify_all();
}

std::string Fault::victim() const {
  const std::lock_guard lock(mutex);
  return fault->victim;
}

void Fault::Resume() const {
  const std::lock_guard lock(mutex);
  fault->is_resumed = true;
  changed.notify_all();
}

MemoryShortage::MemoryShortage(uint64_t bytes, bool is_lazy) {
  const std::lock_guard lock(mutex);
  shortage = {bytes, is_lazy};
}

MemoryShortage::~MemoryShortage() {
  const std::lock_guard lock(mutex);
  shortage.reset();
}

WrongSums::WrongSums() {
  const std::lock_guard lock(mutex);
  spoils_sums = true;
  spoilt_device = nullptr;
}

WrongSums::~WrongSums() {
  const std::lock_guard lock(mutex);
  spoils_sums = false;
}

}  // namespace gpuagg::test

using gpuagg::test::Count;
using gpuagg::test::OpenClCalls;
using gpuagg::test::Pass;
using gpuagg::test::Strikes;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* code) {
  Count(&OpenClCalls::allocations);
  Count(&OpenClCalls::allocated_bytes, size);
  if (gpuagg::test::IsShortOf(size, /*is_lazy=*/false)) {
    *code = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return nullptr;
  }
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
  return Pass(__func__, queue, event, [&] {
    return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local,
                                        wait_count, waits, event);
  });
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool /*blocks*/, size_t offset,
                           size_t size, void* host, cl_uint wait_count, const cl_event* waits,
                           cl_event* event) {
  Count(&OpenClCalls::transfers);
  return Pass(__func__, queue, event, [&] {
    // Blocking, so that the bytes are there to spoil.
    const cl_int code = REAL(clEnqueueReadBuffer)(queue, buffer, CL_TRUE, offset, size, host,
                                                  wait_count, waits, event);
    gpuagg::test::SpoilSums(queue, {static_cast<uint64_t*>(host), size / sizeof(uint64_t)});
    return code;
  });
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                            size_t size, const void* host, cl_uint wait_count,
                            const cl_event* waits, cl_event* event) {
  Count(&OpenClCalls::transfers);
  Count(&OpenClCalls::written_bytes, size);
  if (gpuagg::test::LacksMemory(buffer)) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return Pass(__func__, queue, event, [&] {
    return REAL(clEnqueueWriteBuffer)(queue, buffer, blocks, offset, size, host, wait_count, waits,
                                      event);
  });
}

cl_int clEnqueueCopyBuffer(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
                           size_t to_offset, size_t size, cl_uint wait_count, const cl_event* waits,
                           cl_event* event) {
  Count(&OpenClCalls::transfers);
  if (gpuagg::test::LacksMemory(to)) return CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return Pass(__func__, queue, event, [&] {
    return REAL(clEnqueueCopyBuffer)(queue, from, to, from_offset, to_offset, size, wait_count,
                                     waits, event);
  });
}

cl_int clEnqueueSVMMemcpy(cl_command_queue queue, cl_bool blocks, void* to, const void* from,
                          size_t size, cl_uint wait_count, const cl_event* waits, cl_event* event) {
  Count(&OpenClCalls::transfers);
  return REAL(clEnqueueSVMMemcpy)(queue, blocks, to, from, size, wait_count, waits, event);
}

cl_int clEnqueueFillBuffer(cl_command_queue queue, cl_mem buffer, const void* pattern,
                           size_t pattern_size, size_t offset, size_t size, cl_uint wait_count,
                           const cl_event* waits, cl_event* event) {
  return Pass(__func__, queue, event, [&] {
    return REAL(clEnqueueFillBuffer)(queue, buffer, pattern, pattern_size, offset, size, wait_count,
                                     waits, event);
  });
}

// A mapping that fails later gives memory that the device never sees.
void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags,
                         size_t offset, size_t size, cl_uint wait_count, const cl_event* waits,
                         cl_event* event, cl_int* code) {
  std::optional<void*> host;
  *code = Pass(__func__, queue, event, [&] {
    host = REAL(clEnqueueMapBuffer)(queue, buffer, blocks, flags, offset, size, wait_count, waits,
                                    event, code);
    return *code;
  });
  if (host || *code != CL_SUCCESS) return host.value_or(nullptr);
  gpuagg::test::stray_memory.assign(size / sizeof(uint64_t) + 1, 0);
  return gpuagg::test::stray_memory.data();
}

cl_int clEnqueueUnmapMemObject(cl_command_queue queue, cl_mem buffer, void* host,
                               cl_uint wait_count, const cl_event* waits, cl_event* event) {
  const bool is_stray = host == gpuagg::test::stray_memory.data();
  return Pass(__func__, queue, event, [&] {
    return is_stray ? clEnqueueMarkerWithWaitList(queue, wait_count, waits, event)
                    : REAL(clEnqueueUnmapMemObject)(queue, buffer, host, wait_count, waits, event);
  });
}

cl_int clFinish(cl_command_queue queue) {
  if (const auto error = Strikes(__func__)) return *error;
  return REAL(clFinish)(queue);
}

cl_int clWaitForEvents(cl_uint count, const cl_event* events) {
  if (const auto error = Strikes(__func__)) return *error;
  return REAL(clWaitForEvents)(count, events);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_profiling_info name, size_t size, void* value,
                               size_t* size_out) {
  if (const auto error = Strikes(__func__)) return *error;
  return REAL(clGetEventProfilingInfo)(event, name, size, value, size_out);
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int* code) {
  gpuagg::test::WaitWhileFaulty();
  return REAL(clCreateCommandQueue)(context, device, properties, code);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
