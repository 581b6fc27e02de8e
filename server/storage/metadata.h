#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/host_memory.h"

namespace gpuagg::engine::table {

// Text that clients keep with a table, by key. The server gives it no meaning. Immutable.
struct Metadata {
  using Entries = std::map<std::string, std::string>;
  static constexpr size_t kMaxBytes = size_t{4} << 20;

  Entries entries;
  Charge charge;
};

// Null stands for no entries.
using MetadataPointer = std::shared_ptr<const Metadata>;

// Fails if `held` has another value for a key of `added`.
absl::Status CheckAgreement(const MetadataPointer& held, const Metadata::Entries& added);

// The entries of both. REQUIRES: they agree.
absl::StatusOr<MetadataPointer> MergeMetadata(HostMemory& memory, const MetadataPointer& held,
                                              const Metadata::Entries& added);

}  // namespace gpuagg::engine::table
