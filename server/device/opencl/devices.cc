#include "server/device/devices.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "server/device/opencl/kernel_cache.h"
#include "server/device/opencl/opencl_device.h"

namespace gpuagg::engine {
namespace {

constexpr char kWhatToInstall[] =
    "Install your GPU's OpenCL driver (on Debian: nvidia-opencl-icd, intel-opencl-icd or "
    "mesa-opencl-icd) or, to run on the CPU, pocl-opencl-icd. If PoCL is installed, check that it "
    "can write its cache folder (POCL_CACHE_DIR).";

// PoCL binds its nth worker to core n, even one that the process was not given, and may abort if
// that fails.
bool PoclHasEveryCore() {
  for (const char* worker_count : {"POCL_MAX_PTHREAD_COUNT", "POCL_PTHREAD_MIN_THREADS",
                                   "POCL_CPU_MAX_CU_COUNT", "POCL_CPU_MIN_CU_COUNT"}) {
    if (std::getenv(worker_count) != nullptr) return false;
  }
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return false;
  for (auto core = sysconf(_SC_NPROCESSORS_ONLN); core-- > 0;) {
    if (!CPU_ISSET(core, &allowed)) return false;
  }
  return true;
}

void ConfigurePocl() {
  ChooseKernelCacheFolder();
  // PoCL's handler would hide the host's own divisions by zero.
  setenv("POCL_SIGFPE_HANDLER", "0", /*replace=*/0);
  // Lets a compiler process build for our launch's shape, which PoCL would leave to the first
  // launch.
  setenv("POCL_BINARY_SPECIALIZE_WG", "1-1-1-goffs0-smallgrid", /*replace=*/0);
  // Workers that wake for each launch can end up taking turns on one core while another idles.
  if (PoclHasEveryCore()) setenv("POCL_AFFINITY", "1", /*replace=*/0);
}

std::vector<cl::Device> AllDevices() {
  ConfigurePocl();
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

absl::StatusOr<std::vector<int>> SelectAutomatically(const std::vector<cl::Device>& all) {
  for (const cl_device_type type :
       {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_ACCELERATOR}) {
    std::vector<int> indexes = OfType(all, type);
    std::erase_if(indexes, [&](int index) {
      const absl::Status status = CheckVersion(all[index]);
      if (!status.ok()) {
        std::cerr << absl::StrCat("passing over ", all[index].getInfo<CL_DEVICE_NAME>(), ": ",
                                  status.message(), "\n");
      }
      return !status.ok();
    });
    if (indexes.empty()) continue;
    // Two drivers for the CPU would compete for the same cores.
    if (type != CL_DEVICE_TYPE_GPU) indexes.resize(1);
    return indexes;
  }
  return absl::NotFoundError(absl::StrCat("no device has OpenCL 1.2. ", kWhatToInstall));
}

absl::StatusOr<std::vector<int>> Select(const std::vector<cl::Device>& all,
                                        const std::string& selection) {
  if (selection == "all") return OfType(all, CL_DEVICE_TYPE_ALL);
  if (selection == "cpu") return OfType(all, CL_DEVICE_TYPE_CPU);
  if (selection == "gpu") return OfType(all, CL_DEVICE_TYPE_GPU);
  if (selection == "auto") return SelectAutomatically(all);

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

absl::StatusOr<std::vector<cl::Device>> Split(cl::Device device, size_t count) {
  if (count == 1) return std::vector{device};
  const size_t units = device.getInfo<CL_DEVICE_MAX_COMPUTE_UNITS>();
  const auto ways = device.getInfo<CL_DEVICE_PARTITION_PROPERTIES>();
  if (std::ranges::count(ways, CL_DEVICE_PARTITION_EQUALLY) == 0) {
    return absl::InvalidArgumentError(
        "its driver cannot split it (it has no device fission); leave out --sub-devices");
  }
  if (count > units) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has ", units, " compute units, too few for ", count, " sub-devices"));
  }
  const std::array<cl_device_partition_property, 3> equally = {
      CL_DEVICE_PARTITION_EQUALLY, static_cast<cl_device_partition_property>(units / count), 0};
  std::vector<cl::Device> parts;
  RETURN_IF_ERROR(Check(device.createSubDevices(equally.data(), &parts), "clCreateSubDevices"));
  parts.resize(std::min(parts.size(), count));
  return parts;
}

// Adds a Device for each part of the physical device, whose place among all devices is `index`.
absl::Status AddParts(const cl::Device& whole, int index, const DeviceOptions& options,
                      bool is_fallback, const std::shared_ptr<TraceFile>& trace,
                      std::vector<std::unique_ptr<Device>>& devices) {
  ASSIGN_OR_RETURN(const std::vector<cl::Device> parts, Split(whole, options.sub_devices));
  std::shared_ptr<SharedContext> shared;
  for (size_t part = 0; part < parts.size(); ++part) {
    ASSIGN_OR_RETURN(DeviceConfig config, ConfigureDevice(parts[part], options));
    DeviceInfo& info = config.info;
    if (shared == nullptr) {
      if (info.pool.bytes > 0) info.pool.number = index;
      ASSIGN_OR_RETURN(shared, SharedContext::Make(parts, info.pool, config.shares_host_memory));
    }
    info.index = index;
    info.pool = shared->pool();
    info.is_fallback = is_fallback;
    if (parts.size() > 1)
      absl::StrAppend(&info.name, " (part ", part + 1, " of ", parts.size(), ")");
    if (is_fallback) info.name += " (fallback)";
    devices.push_back(MakeOpenClDevice(std::move(config), shared, trace));
  }
  return absl::OkStatus();
}

// The fallback keeps the user's buffer sizes, but is never split, masked or given a pool.
DeviceOptions FallbackOptions(const DeviceOptions& options) {
  return {.specializing = options.specializing,
          .arena_bytes = options.arena_bytes,
          .slots = options.slots,
          .group_buffer_bytes = options.group_buffer_bytes,
          .pool_bytes = 0,
          .is_small = options.is_small,
          .host_bytes = options.host_bytes};
}

}  // namespace

absl::StatusOr<std::vector<std::unique_ptr<Device>>> FindDevices(const DeviceOptions& options) {
  const std::vector<cl::Device> all = AllDevices();
  if (all.empty()) {
    return absl::NotFoundError(absl::StrCat("no OpenCL device was found. ", kWhatToInstall));
  }
  ASSIGN_OR_RETURN(const std::vector<int> indexes, Select(all, options.selection));
  if (indexes.empty()) {
    return absl::NotFoundError(
        absl::StrCat("no OpenCL device is a ", options.selection, ". ", kWhatToInstall));
  }
  std::shared_ptr<TraceFile> trace;
  if (!options.trace_path.empty()) {
    ASSIGN_OR_RETURN(trace, TraceFile::Create(options.trace_path));
  }
  DeviceOptions each = options;
  each.host_bytes /= std::max<ptrdiff_t>(
      std::ranges::count_if(indexes, [&](int index) { return HasUnifiedMemory(all[index]); }), 1);
  std::vector<std::unique_ptr<Device>> devices;
  const auto add = [&](int index, bool is_fallback) {
    const absl::Status status = AddParts(
        all[index], index, is_fallback ? FallbackOptions(each) : each, is_fallback, trace, devices);
    if (status.ok()) return absl::OkStatus();
    return WithMessage(status,
                       absl::StrCat(all[index].getInfo<CL_DEVICE_NAME>(), ": ", status.message()));
  };
  for (const int index : indexes) RETURN_IF_ERROR(add(index, /*is_fallback=*/false));
  for (const int index : OfType(all, CL_DEVICE_TYPE_CPU)) {
    if (std::ranges::any_of(devices, [](const auto& device) { return device->info().has_fp64; }))
      break;
    if (HasExtension(all[index], "cl_khr_fp64")) RETURN_IF_ERROR(add(index, /*is_fallback=*/true));
  }
  return devices;
}

}  // namespace gpuagg::engine
