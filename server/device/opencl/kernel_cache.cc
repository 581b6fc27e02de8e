#include "server/device/opencl/kernel_cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <mutex>
#include <string>
#include <system_error>
#include <vector>

#include "server/base/limits.h"

namespace gpuagg::engine {
namespace {

namespace fs = std::filesystem;

// A build writes a few megabytes. The rest is for whatever else fills the disk while it runs.
constexpr size_t kRoomToStart = 8 * kMiB;
constexpr size_t kRoomForOptionalKernel = 32 * kMiB;

constexpr char kChecksumExtension[] = ".crc32";

// Where PoCL would put its cache.
fs::path PoclFolder() {
  if (const char* folder = std::getenv("POCL_CACHE_DIR")) return folder;
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache != '\0') return fs::path(cache) / "pocl/kcache";
  const char* home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".cache/pocl/kcache" : "/tmp/pocl/kcache";
}

const fs::path& CacheFolder() {
  static const fs::path* const folder = new fs::path(PoclFolder() / "gpuagg");
  return *folder;
}

// PoCL writes temporary files at the top of the folder, and moves them down once they are whole.
// Another server may be changing the folder, so errors are passed over.
std::vector<fs::path> ListStoredFiles() {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator each(CacheFolder(), error), end; !error && each != end;
       each.increment(error)) {
    if (each.depth() > 0) paths.push_back(each->path());
  }
  return paths;
}

bool IsCompiled(const fs::path& path) {
  return path.extension() == ".so" || path.extension() == ".bc";
}

fs::path ChecksumPath(fs::path path) { return path += kChecksumExtension; }

bool Exists(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

// Empty if the file cannot be read.
std::string ChecksumOf(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::array<char, 64 * kKiB> block;
  uint64_t size = 0;
  uLong crc = 0;
  while (file) {
    const std::streamsize count = file.read(block.data(), block.size()).gcount();
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(block.data()), count);
    size += count;
  }
  return file.eof() ? absl::StrCat(size, ":", crc) : "";
}

void RemoveUnverifiedFiles() {
  std::error_code ignored;
  for (const fs::path& path : ListStoredFiles()) {
    if (path.extension() == kChecksumExtension && !Exists(fs::path(path).replace_extension())) {
      fs::remove(path, ignored);
    }
    if (!IsCompiled(path)) continue;
    std::string checksum;
    if (std::ifstream(ChecksumPath(path)) >> checksum) {
      if (checksum == ChecksumOf(path)) continue;
      std::cerr << "removed a damaged file from the kernel cache: " + path.string() + "\n";
    }
    fs::remove_all(path, ignored);
    fs::remove(ChecksumPath(path), ignored);
  }
}

void WriteMissingChecksums() {
  for (const fs::path& path : ListStoredFiles()) {
    if (!IsCompiled(path) || Exists(ChecksumPath(path))) continue;
    std::ofstream(ChecksumPath(path)) << ChecksumOf(path) << "\n";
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

void ChooseKernelCacheFolder() {
  // Only once, since a driver's threads may be reading the environment later.
  static std::once_flag once;
  std::call_once(once, [] { setenv("POCL_CACHE_DIR", CacheFolder().c_str(), /*replace=*/1); });
}

bool IsPocl(const cl::Platform& platform) {
  return platform.getInfo<CL_PLATFORM_NAME>() == "Portable Computing Language";
}

absl::StatusOr<std::unique_ptr<KernelCacheUse>> KernelCacheUse::Begin(const cl::Device& device,
                                                                      bool is_optional) {
  std::unique_ptr<KernelCacheUse> use(new KernelCacheUse());
  if (!IsPocl(cl::Platform(device.getInfo<CL_DEVICE_PLATFORM>()))) return use;
  RETURN_IF_ERROR(CheckRoom(CacheFolder(), is_optional ? kRoomForOptionalKernel : kRoomToStart));
  use->folder_ = open(CacheFolder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // Whoever holds the lock has cleaned the folder, and may have new files with no checksums yet.
  if (flock(use->folder_, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) RemoveUnverifiedFiles();
  flock(use->folder_, LOCK_SH);
  return use;
}

KernelCacheUse::~KernelCacheUse() {
  if (folder_ < 0) return;
  WriteMissingChecksums();
  close(folder_);
}

}  // namespace gpuagg::engine
