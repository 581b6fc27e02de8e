// What a program would do without gpuagg, for the `tiny` workload's sum of 16 int8 values.
// Prints one JSON object, as `gpuagg bench` does.

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS
#include <CL/opencl.hpp>
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr cl_uint kRows = 16;
constexpr size_t kPoolCalls = size_t{1} << 14;

constexpr char kKernel[] = R"(
  __kernel void sum(__global const long* values, uint count, __global long* total) {
    long sum = 0;
    for (uint i = 0; i < count; ++i) sum += values[i];
    *total = sum;
  })";

// The first GPU, or else the first device of any kind.
cl::Device ChooseDevice() {
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  constexpr cl_device_type kPreference[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL};
  for (const cl_device_type type : kPreference) {
    for (const cl::Platform& platform : platforms) {
      cl_device_id id = nullptr;
      if (clGetDeviceIDs(platform(), type, 1, &id, nullptr) == CL_SUCCESS) return cl::Device(id);
    }
  }
  throw std::runtime_error("there is no OpenCL device");
}

// The program and the queue are made once; the buffers, arguments, launch and wait are per call.
class PerCallOpenCl {
 public:
  explicit PerCallOpenCl(const cl::Device& device) : context_(device), queue_(context_, device) {
    const cl::Program program(context_, kKernel, /*build=*/true);
    kernel_ = cl::Kernel(program, "sum");
  }

  int64_t operator()(const int64_t* values) {
    int64_t total = 0;
    const cl::Buffer input(context_, CL_MEM_READ_ONLY, kRows * sizeof(int64_t));
    const cl::Buffer output(context_, CL_MEM_WRITE_ONLY, sizeof total);
    queue_.enqueueWriteBuffer(input, CL_FALSE, 0, kRows * sizeof(int64_t), values);
    kernel_.setArg(0, input);
    kernel_.setArg(1, kRows);
    kernel_.setArg(2, output);
    queue_.enqueueNDRangeKernel(kernel_, cl::NullRange, 1, 1);
    queue_.enqueueReadBuffer(output, CL_TRUE, 0, sizeof total, &total);
    return total;
  }

 private:
  cl::Context context_;
  cl::CommandQueue queue_;
  cl::Kernel kernel_;
};

// Calls are timed `calls_per_timing` at once, where one would be quicker than the clock.
template <typename Sum>
void Measure(const std::string& device, double seconds, size_t calls_per_timing, Sum sum) {
  std::mt19937_64 random(1);
  std::vector<int64_t> values(kPoolCalls * kRows);
  std::vector<int64_t> answers(kPoolCalls);
  for (size_t i = 0; i < values.size(); ++i) {
    // Small enough that a sum fits 64 bits, which spares the baselines gpuagg's wider ones.
    values[i] = static_cast<int64_t>(random()) / kRows;
    answers[i / kRows] += values[i];
  }
  sum(values.data());

  std::vector<double> call_ms;
  size_t calls = 0;
  const Clock::time_point start = Clock::now();
  Clock::time_point now = start;
  while (Seconds(now - start).count() < seconds || calls == 0) {
    for (size_t i = 0; i < calls_per_timing; ++i) {
      const size_t call = calls++ % kPoolCalls;
      if (sum(&values[call * kRows]) != answers[call]) throw std::runtime_error("wrong answer");
    }
    const Clock::time_point before = std::exchange(now, Clock::now());
    call_ms.push_back(Seconds(now - before).count() * 1e3 / static_cast<double>(calls_per_timing));
  }
  std::ranges::sort(call_ms);
  std::printf(R"({"device": "%s", "calls": %zu, "calls_per_second": %.0f, "p50_ms": %.3g, )"
              R"("p99_ms": %.3g})"
              "\n",
              device.c_str(), calls, static_cast<double>(calls) / Seconds(now - start).count(),
              call_ms[call_ms.size() / 2], call_ms[call_ms.size() * 99 / 100]);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string baseline = argc > 1 ? argv[1] : "";
  const double seconds = argc > 2 ? std::stod(argv[2]) : 3;
  if (baseline == "opencl") {
    const cl::Device device = ChooseDevice();
    Measure(device.getInfo<CL_DEVICE_NAME>(), seconds, 1, PerCallOpenCl(device));
  } else if (baseline == "loop") {
    Measure("one CPU core", seconds, kPoolCalls,
            [](const int64_t* values) { return std::reduce(values, values + kRows); });
  } else {
    std::fputs("usage: baselines opencl|loop [SECONDS]\n", stderr);
    return 2;
  }
  return 0;
} catch (const cl::Error& error) {
  std::fprintf(stderr, "baselines: %s failed with OpenCL error %d\n", error.what(), error.err());
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "baselines: %s\n", error.what());
  return 1;
}
