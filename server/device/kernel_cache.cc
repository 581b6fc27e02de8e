#include "server/device/kernel_cache.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/core/limits.h"

namespace gpuagg::engine {
namespace {

namespace fs = std::filesystem;

// A build writes a few megabytes. The rest is for whatever else fills the disk while it runs.
constexpr size_t kRoomToStart = 8 * kMiB;
constexpr size_t kRoomForOptionalKernel = 32 * kMiB;

// Where PoCL puts it.
fs::path CacheFolder() {
  if (const char* folder = std::getenv("POCL_CACHE_DIR")) return folder;
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache != '\0') return fs::path(cache) / "pocl/kcache";
  const char* home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".cache/pocl/kcache" : "/tmp/pocl/kcache";
}

template <typename T>
bool ReadAt(std::ifstream& file, uint64_t offset, T& item) {
  return static_cast<bool>(file.seekg(static_cast<std::streamoff>(offset))
                               .read(reinterpret_cast<char*>(&item), sizeof item));
}

// A shared library ends with its section headers.
bool IsWholeLibrary(std::ifstream& file, uint64_t size) {
  Elf64_Ehdr header;
  return ReadAt(file, 0, header) && header.e_shoff > 0 &&
         header.e_shoff + header.e_shnum * header.e_shentsize <= size;
}

// After its magic number, LLVM bitcode is blocks that state their lengths, up to the string table.
bool IsWholeBitcode(std::ifstream& file, uint64_t size) {
  constexpr uint32_t kStringTable = 23;
  uint64_t offset = 4;
  for (std::array<uint32_t, 2> block; ReadAt(file, offset, block);) {
    offset += sizeof block + 4 * uint64_t{block[1]};
    if (block[1] == 0) break;
    if ((block[0] >> 2 & 0xff) == kStringTable) return offset <= size;
  }
  return false;
}

// Another server may be changing the folder, so errors are passed over.
std::vector<fs::path> List(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator each(folder, error); !error && each != fs::directory_iterator();
       each.increment(error)) {
    paths.push_back(each->path());
  }
  return paths;
}

void RemoveUnlessWhole(const fs::path& path, bool (*is_whole)(std::ifstream&, uint64_t)) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file || is_whole(file, file.tellg())) return;
  if (unlink(path.c_str()) == 0) {
    std::cerr << "removed a truncated file from the kernel cache: " + path.string() + "\n";
  }
}

// The layout is HA/SH/program.bc and HA/SH/KERNEL/SHAPE/KERNEL.so, with a hash in letters A to P.
void RemoveTruncatedFiles(const fs::path& cache) {
  const auto is_hash = [](const fs::path& path) {
    return path.filename().string().find_first_not_of("ABCDEFGHIJKLMNOP") == std::string::npos;
  };
  for (const fs::path& prefix : List(cache)) {
    if (!is_hash(prefix)) continue;
    for (const fs::path& program : List(prefix)) {
      if (!is_hash(program)) continue;
      RemoveUnlessWhole(program / "program.bc", IsWholeBitcode);
      for (const fs::path& kernel : List(program)) {
        for (const fs::path& shape : List(kernel)) {
          RemoveUnlessWhole(shape / (kernel.filename() += ".so"), IsWholeLibrary);
        }
      }
    }
  }
}

// Allocating a file, unlike asking for the free space, also meets quotas and a lack of inodes.
absl::Status CheckRoom(const fs::path& cache, size_t bytes) {
  std::error_code ignored;
  fs::create_directories(cache, ignored);
  std::string name = cache / "room-XXXXXX";
  const int file = mkostemp(name.data(), O_CLOEXEC);
  int error = errno;
  if (file >= 0) {
    unlink(name.c_str());
    error = posix_fallocate(file, 0, static_cast<off_t>(bytes));
    close(file);
  }
  if (error == 0) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "compiling needs ", bytes / kMiB, " MiB in the kernel cache, ", cache.string(), ": ",
      std::generic_category().message(error), "; make room there, or set POCL_CACHE_DIR"));
}

}  // namespace

absl::Status PrepareKernelCache(const cl::Device& device, bool is_optional) {
  const cl::Platform platform(device.getInfo<CL_DEVICE_PLATFORM>());
  if (platform.getInfo<CL_PLATFORM_NAME>() != "Portable Computing Language")
    return absl::OkStatus();
  const fs::path cache = CacheFolder();
  RemoveTruncatedFiles(cache);
  return CheckRoom(cache, is_optional ? kRoomForOptionalKernel : kRoomToStart);
}

}  // namespace gpuagg::engine
