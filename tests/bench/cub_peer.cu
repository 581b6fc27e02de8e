// Times CUB's kernels on the table `words` of `gpuagg bench segments`, already on the device: the
// sum of all of it, and the sum of each 16 rows. Prints a JSON object for each.
//
//   nvcc -O2 -std=c++17 -arch=native -I. tests/bench/cub_peer.cu

#include <thrust/device_vector.h>
#include <thrust/host_vector.h>
#include <thrust/sequence.h>

#include <algorithm>
#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <cub/cub.cuh>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "client/cli/bench/random_column.h"

namespace {

constexpr int kSegmentRows = 16;
constexpr int kRuns = 21;
constexpr uint64_t kSeed = 1;

void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

// `reduce` is called as CUB's functions are: first without scratch memory, to learn its size.
template <typename Reduce>
float MedianMs(Reduce reduce) {
  size_t bytes = 0;
  Check(reduce(nullptr, bytes));
  thrust::device_vector<char> scratch(bytes + 1);
  cudaEvent_t start = nullptr;
  cudaEvent_t end = nullptr;
  Check(cudaEventCreate(&start));
  Check(cudaEventCreate(&end));
  std::vector<float> times(kRuns);
  for (float& ms : times) {
    Check(cudaEventRecord(start));
    Check(reduce(scratch.data().get(), bytes));
    Check(cudaEventRecord(end));
    Check(cudaEventSynchronize(end));
    Check(cudaEventElapsedTime(&ms, start, end));
  }
  std::sort(times.begin(), times.end());
  return times[kRuns / 2];
}

void Print(const char* workload, int rows, float ms, uint64_t sample) {
  std::printf(R"({"workload": "%s", "p50_ms": %.4f, "kernel_gb_per_second": %.1f, )"
              R"("sample": "%)" PRIu64 "\"}\n",
              workload, ms, static_cast<double>(rows) * sizeof(uint64_t) / ms / 1e6, sample);
}

}  // namespace

int main(int argc, char** argv) try {
  const int segments = std::max((argc > 1 ? std::stoi(argv[1]) : 100000000) / kSegmentRows, 1);
  const int rows = segments * kSegmentRows;
  // Unsigned, since the sum of all the rows wraps round.
  std::vector<uint64_t> words(rows);
  std::vector<uint64_t> expected(segments);
  for (int row = 0; row < rows; ++row) {
    words[row] = gpuagg::cli::WordAt(kSeed, row);
    expected[row / kSegmentRows] += words[row];
  }
  const thrust::device_vector<uint64_t> input(words.begin(), words.end());
  thrust::device_vector<uint64_t> output(segments);
  thrust::device_vector<int> offsets(segments + 1);
  thrust::sequence(offsets.begin(), offsets.end(), 0, kSegmentRows);
  const uint64_t* in = input.data().get();
  uint64_t* out = output.data().get();
  const int* starts = offsets.data().get();

  const float whole_ms = MedianMs([&](void* scratch, size_t& bytes) {
    return cub::DeviceReduce::Sum(scratch, bytes, in, out, rows);
  });
  const uint64_t total = output[0];
  if (total != std::accumulate(expected.begin(), expected.end(), uint64_t{0})) {
    throw std::runtime_error("wrong sum");
  }
  Print("sum", rows, whole_ms, total);

  const float segmented_ms = MedianMs([&](void* scratch, size_t& bytes) {
    return cub::DeviceSegmentedReduce::Sum(scratch, bytes, in, out, segments, starts, starts + 1);
  });
  const thrust::host_vector<uint64_t> sums = output;
  if (!std::equal(expected.begin(), expected.end(), sums.begin())) {
    throw std::runtime_error("wrong segmented sums");
  }
  Print("segments", rows, segmented_ms, sums[0]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "cub_peer: %s\n", error.what());
  return 1;
}
