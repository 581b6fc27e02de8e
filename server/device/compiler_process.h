#pragma once

#include <string>

// While PoCL generates a kernel's machine code, which takes seconds, it holds a lock that every
// launch needs. So a *compiler process* builds each specialised kernel first, and the server then
// finds it in PoCL's cache.

namespace gpuagg::engine {

// A program's first argument, if it is to be a compiler process. The second names the device.
inline constexpr char kCompilerProcessArgument[] = "--compiler-process";

// Says that this program calls RunCompilerProcess() when it is given that argument.
void AllowCompilerProcesses();

// Builds the kernel whose options and source are on the standard input. Returns the exit status.
int RunCompilerProcess(const std::string& device_name);

// Waits for a compiler process, if those are allowed. If it fails, the server's own build only
// takes longer.
void BuildInCompilerProcess(const std::string& device_name, const std::string& options,
                            const std::string& source);

}  // namespace gpuagg::engine
