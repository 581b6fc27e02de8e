#include "server/base/out_of_memory.h"

#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

// Made at start-up, since there may be no memory for them later. Copies share the message. Never
// destroyed, since other threads may outlast main().
const absl::Status* const kOutOfMemory = new absl::Status(WithSqlState(
    absl::ResourceExhaustedError(
        "the server is out of memory; retry later, or give it more memory or lower limits"),
    sql_state::kOutOfMemory));
const absl::Status* const kOutOfThreads = new absl::Status(WithSqlState(
    absl::ResourceExhaustedError(
        "the server cannot start a thread; retry later, or give it more memory or processes"),
    sql_state::kInsufficientResources));

}  // namespace

absl::Status OutOfMemory() { return *kOutOfMemory; }
absl::Status OutOfThreads() { return *kOutOfThreads; }

}  // namespace gpuagg::engine
