#include "server/device/devices.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "server/core/status.h"
#include "server/device/opencl.h"
#include "server/device/opencl_device.h"

namespace gpuagg::engine {
namespace {

constexpr char kWhatToInstall[] =
    "Install your GPU's OpenCL driver (on Debian: nvidia-opencl-icd, intel-opencl-icd or "
    "mesa-opencl-icd) or, to run on the CPU, pocl-opencl-icd. If PoCL is installed, check that it "
    "can write its cache folder (POCL_CACHE_DIR).";

std::vector<cl::Device> AllDevices() {
  // PoCL's handler would hide the host's own divisions by zero.
  setenv("POCL_SIGFPE_HANDLER", "0", /*replace=*/0);
  // Lets a background thread compile for our launch's shape, which would otherwise stop all
  // launches.
  setenv("POCL_BINARY_SPECIALIZE_WG", "1-1-1-goffs0-smallgrid", /*replace=*/0);
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  std::vector<cl::Device> all;
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    all.insert(all.end(), devices.begin(), devices.end());
  }
  return all;
}

std::vector<int> OfType(const std::vector<cl::Device>& all, cl_device_type type) {
  std::vector<int> indexes;
  for (size_t i = 0; i < all.size(); ++i) {
    if ((all[i].getInfo<CL_DEVICE_TYPE>() & type) != 0) indexes.push_back(static_cast<int>(i));
  }
  return indexes;
}

absl::StatusOr<std::vector<int>> Select(const std::vector<cl::Device>& all,
                                        const std::string& selection) {
  if (selection == "all") return OfType(all, CL_DEVICE_TYPE_ALL);
  if (selection == "cpu") return OfType(all, CL_DEVICE_TYPE_CPU);
  std::vector<int> gpus = OfType(all, CL_DEVICE_TYPE_GPU);
  if (selection == "gpu" || (selection == "auto" && !gpus.empty())) return gpus;
  if (selection == "auto") return std::vector{0};

  std::vector<int> indexes;
  for (const absl::string_view word : absl::StrSplit(selection, ',')) {
    int index = 0;
    if (!absl::SimpleAtoi(word, &index) || index < 0 || std::cmp_greater_equal(index, all.size())) {
      return absl::InvalidArgumentError(
          absl::StrCat("--devices takes auto, gpu, cpu, all, or indexes from 0 to ", all.size() - 1,
                       ", not \"", word, "\""));
    }
    if (std::ranges::count(indexes, index) == 0) indexes.push_back(index);
  }
  return indexes;
}

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Device>>> OpenDevices(const DeviceOptions& options) {
  const std::vector<cl::Device> all = AllDevices();
  if (all.empty()) {
    return absl::NotFoundError(absl::StrCat("no OpenCL device was found. ", kWhatToInstall));
  }
  ASSIGN_OR_RETURN(const std::vector<int> indexes, Select(all, options.selection));
  if (indexes.empty()) {
    return absl::NotFoundError(
        absl::StrCat("no OpenCL device is a ", options.selection, ". ", kWhatToInstall));
  }
  std::vector<std::unique_ptr<Device>> devices;
  DeviceOptions without_pool = options;
  without_pool.pool_bytes = 0;
  for (const int index : indexes) {
    auto device = OpenDevice(all[index], index, devices.empty() ? options : without_pool);
    if (!device.ok()) {
      return absl::Status(device.status().code(), absl::StrCat(all[index].getInfo<CL_DEVICE_NAME>(),
                                                               ": ", device.status().message()));
    }
    devices.push_back(*std::move(device));
  }
  return devices;
}

}  // namespace gpuagg::engine
