#pragma once

#include "absl/status/status.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "server/engine/engine.h"
#include "server/frontend/wire/stream.h"

namespace gpuagg::engine {

using PutStream = Stream<v1::PutTableRequest>;

// Serves PutTable on the caller's thread.
absl::Status ServePut(Engine& engine, PutStream& stream);

void ListTables(const Engine& engine, const table::Owner& owner,
                const v1::ListTablesRequest& request, v1::ListTablesReply& reply);

}  // namespace gpuagg::engine
