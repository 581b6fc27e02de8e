#include "server/device/compiler_process.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <iostream>
#include <iterator>
#include <tuple>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "server/device/opencl/kernel_cache.h"
#include "server/device/opencl/opencl.h"

namespace gpuagg::engine {
namespace {

// Requests come first, but a server that is always busy must still get its kernels.
constexpr int kNiceness = 5;

std::atomic<bool> is_allowed = false;

}  // namespace

void AllowCompilerProcesses() { is_allowed = true; }

int RunCompilerProcess(const std::string& device_name) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::ignore = nice(kNiceness);
  std::string options;
  std::getline(std::cin, options);
  const std::string source(std::istreambuf_iterator<char>(std::cin), {});
  std::vector<cl::Platform> platforms;
  cl::Platform::get(&platforms);
  for (const cl::Platform& platform : platforms) {
    std::vector<cl::Device> devices;
    if (IsPocl(platform)) platform.getDevices(CL_DEVICE_TYPE_ALL, &devices);
    for (const cl::Device& device : devices) {
      if (device.getInfo<CL_DEVICE_NAME>() != device_name) continue;
      const cl::Program program(cl::Context(device), source);
      if (program.build(device, options.c_str()) != CL_SUCCESS) return 1;
      // PoCL generates the machine code when its size is asked for.
      return program.getInfo<CL_PROGRAM_BINARY_SIZES>().empty() ? 1 : 0;
    }
  }
  return 1;
}

void BuildInCompilerProcess(const std::string& device_name, const std::string& options,
                            const std::string& source) {
  const int input = is_allowed ? memfd_create("kernel", MFD_CLOEXEC) : -1;
  if (input < 0) return;
  const absl::Cleanup close_input = [input] { close(input); };
  const std::string text = options + "\n" + source;
  if (pwrite(input, text.data(), text.size(), 0) != std::ssize(text)) return;

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const absl::Cleanup destroy = [&actions] { posix_spawn_file_actions_destroy(&actions); };
  if (posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) != 0) return;
  std::array<std::string, 3> words = {"gpuagg-server", kCompilerProcessArgument, device_name};
  const std::array<char*, 4> argv = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  pid_t child = 0;
  if (posix_spawn(&child, "/proc/self/exe", &actions, nullptr, argv.data(), environ) != 0) return;
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace gpuagg::engine
