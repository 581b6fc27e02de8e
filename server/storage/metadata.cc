#include "server/storage/metadata.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"

namespace gpuagg::engine::table {
namespace {

constexpr size_t kBytesPerEntry = sizeof(Metadata::Entries::value_type) + 4 * sizeof(void*);

}  // namespace

absl::Status CheckAgreement(const MetadataPointer& held, const Metadata::Entries& added) {
  if (held == nullptr) return absl::OkStatus();
  for (const auto& [key, value] : added) {
    const auto entry = held->entries.find(key);
    if (entry == held->entries.end() || entry->second == value) continue;
    return absl::InvalidArgumentError(absl::StrCat("the table's metadata has \"", entry->second,
                                                   "\" for \"", key, "\", but the put's has \"",
                                                   value, "\"; replace the table to change it"));
  }
  return absl::OkStatus();
}

absl::StatusOr<MetadataPointer> MergeMetadata(HostMemory& memory, const MetadataPointer& held,
                                              const Metadata::Entries& added) {
  if (added.empty()) return held;
  Metadata merged{added, Charge(memory)};
  if (held != nullptr) {
    merged.entries.insert(held->entries.begin(), held->entries.end());
    if (merged.entries.size() == held->entries.size()) return held;
  }
  size_t bytes = 0;
  for (const auto& [key, value] : merged.entries) bytes += key.size() + value.size();
  if (bytes > Metadata::kMaxBytes) {
    return absl::ResourceExhaustedError(absl::StrCat("the table's metadata would have ", bytes,
                                                     " bytes, more than the limit of ",
                                                     Metadata::kMaxBytes));
  }
  RETURN_IF_ERROR(merged.charge.Add(bytes + merged.entries.size() * kBytesPerEntry));
  return std::make_shared<const Metadata>(std::move(merged));
}

}  // namespace gpuagg::engine::table
