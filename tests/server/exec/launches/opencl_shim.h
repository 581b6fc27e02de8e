#pragma once

#include <cstdint>
#include <optional>
#include <string>

// Linking opencl_shim.cc puts it between a program and the OpenCL library, to watch and steer calls
// without trusting the caller's own account of them.

namespace gpuagg::test {

struct OpenClCalls {
  uint64_t allocations = 0;      // clCreateBuffer, clCreateSubBuffer, clSVMAlloc
  uint64_t allocated_bytes = 0;  // by clCreateBuffer
  uint64_t arguments = 0;        // clSetKernelArg, clSetKernelArgSVMPointer
  uint64_t launches = 0;         // clEnqueueNDRangeKernel, counted before any hold
  uint64_t transfers = 0;        // clEnqueueReadBuffer, WriteBuffer, CopyBuffer and SVMMemcpy
  uint64_t written_bytes = 0;    // by clEnqueueWriteBuffer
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

// Strikes one of the calls that launches and pool writes make. From then until it is destroyed no
// queue can be made, so the device that it struck cannot come back.
class Fault {
 public:
  enum class Kind : uint8_t {
    // The call returns an error. An enqueue has a second position: it is accepted, and its command
    // fails while those behind it run.
    kError,
    kHang,
  };

  // Positions count from 0. The error is CL_OUT_OF_RESOURCES, unless another is given.
  Fault(Kind kind, int position, std::optional<int> error = {});
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;
  ~Fault();

  // The call's name, followed by " later" for a command that failed. Empty until it has struck.
  std::string victim() const;
  // Lets a hung call go on.
  void Resume() const;
};

// While one exists, buffers of more than `bytes` cannot be had. A lazy driver makes them, and fails
// the first copy or write into them.
class MemoryShortage {
 public:
  MemoryShortage(uint64_t bytes, bool is_lazy);
  MemoryShortage(const MemoryShortage&) = delete;
  MemoryShortage& operator=(const MemoryShortage&) = delete;
  ~MemoryShortage();
};

// While one exists, the first device to return results in staged mode gets its sums slightly wrong.
class WrongSums {
 public:
  WrongSums();
  WrongSums(const WrongSums&) = delete;
  WrongSums& operator=(const WrongSums&) = delete;
  ~WrongSums();
};

}  // namespace gpuagg::test
