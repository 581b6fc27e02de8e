#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/data/types.h"

// A real engine on the CPU, without gRPC. Whatever no input may cause aborts the program.

namespace gpuagg::engine::fuzz {

enum class Method : char { kAggregate, kMany, kScan, kPut, kDescribe };
inline constexpr int kMethodCount = 5;

// Calls the method with serialized messages, and checks its replies and what it leaves behind.
void Call(Method method, const std::vector<std::string>& messages);

// Of the resident table `t`, which has every type.
const Schema& TableSchema();

void Require(bool condition, absl::string_view promise);
// Bad input is the client's fault, never the server's or a device's.
void RequireBlameless(const absl::Status& status);

}  // namespace gpuagg::engine::fuzz
