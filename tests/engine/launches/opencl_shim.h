#pragma once

#include <cstdint>

// Linking opencl_shim.cc puts it between a program and the OpenCL library, to watch and steer calls
// without trusting the caller's own account of them.

namespace gpuagg::test {

struct OpenClCalls {
  uint64_t allocations = 0;    // clCreateBuffer, clCreateSubBuffer, clSVMAlloc
  uint64_t arguments = 0;      // clSetKernelArg, clSetKernelArgSVMPointer
  uint64_t launches = 0;       // clEnqueueNDRangeKernel, counted before any hold
  uint64_t transfers = 0;      // clEnqueueReadBuffer, WriteBuffer, CopyBuffer and SVMMemcpy
  uint64_t written_bytes = 0;  // by clEnqueueWriteBuffer
};

// The calls since it was last called.
OpenClCalls TakeOpenClCalls();

// While one exists, threads that launch a kernel wait in the shim.
class LaunchHold {
 public:
  LaunchHold();
  LaunchHold(const LaunchHold&) = delete;
  LaunchHold& operator=(const LaunchHold&) = delete;
  ~LaunchHold();

  // Returns once a thread waits.
  void AwaitLaunch() const;
  bool HasLaunch() const;

  // Lets this many launches through.
  void Allow(int launches) const;
};

}  // namespace gpuagg::test
