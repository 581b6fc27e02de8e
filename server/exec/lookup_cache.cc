#include "server/exec/lookup_cache.h"

#include <algorithm>
#include <iterator>
#include <type_traits>
#include <utility>
#include <variant>

#include "server/exec/lookups.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kMaxCapacityBytes = 256 * kMiB;
constexpr size_t kWorkingBytesPerCachedByte = 16;
// Of an entry's nodes in the list and the index, and of its empty containers.
constexpr size_t kBytesPerEntry = 1024;
// Making this many bytes of tables costs far more than a look at one entry.
constexpr size_t kBytesPerSweptEntry = 1024;

template <typename T>
void Append(const T& item, std::string& key) {
  key.append(reinterpret_cast<const char*>(&item), sizeof item);
}

void AppendValue(const Value& value, std::string& key) {
  Append(static_cast<uint8_t>(value.index()), key);
  std::visit(
      [&]<typename T>(const T& held) {
        if constexpr (std::is_same_v<T, std::string>) {
          Append(held.size(), key);
          key.append(held);
        } else if constexpr (!std::is_empty_v<T>) {
          Append(held, key);
        }
      },
      value);
}

// Writes a parameter as its value and a column as its place in the schema, so plans can share keys.
void AppendExpr(const Expr& expr, const Query& query, size_t call, std::string& key) {
  Append(expr.op == Op::kParameter ? Op::kConstant : expr.op, key);
  Append(expr.type, key);
  if (expr.op == Op::kParameter)
    return AppendValue(query.parameters[expr.index].ValueAt(call), key);
  if (expr.op == Op::kConstant) return AppendValue(expr.value, key);
  Append(expr.op == Op::kColumn ? query.plan().columns[expr.index] : expr.index, key);
  Append(static_cast<uint32_t>(expr.args.size()), key);
  for (const Expr& arg : expr.args) AppendExpr(arg, query, call, key);
}

}  // namespace

size_t LookupCache::CapacityFor(const Limits& limits) {
  return std::min(limits.max_working_bytes / kWorkingBytesPerCachedByte, kMaxCapacityBytes);
}

bool LookupCache::MakeKey(const LookupRequest& request, std::string& key) {
  const Query& query = request.query;
  const TextDomain* domain = request.domain;
  const auto is_per_row = [](const auto& table) { return table.input->is_per_row(); };
  const bool has_texts_of_many_calls = domain != nullptr && request.call_count > 1 &&
                                       std::ranges::any_of(domain->constants, UsesParameters);
  if (query.table == nullptr || request.tables.empty() || has_texts_of_many_calls ||
      std::ranges::any_of(request.tables, is_per_row)) {
    return false;
  }
  key.clear();
  Append(query.table.get(), key);
  Append(domain != nullptr && domain->is_ordered, key);
  Append(request.tables.size(), key);
  for (const auto& table : request.tables)
    AppendExpr(table.input->expr, query, request.first_call, key);
  if (domain == nullptr) return true;
  for (const Expr& constant : domain->constants)
    AppendExpr(constant, query, request.first_call, key);
  return true;
}

LookupCache::Pointer LookupCache::Find(absl::string_view key) {
  const absl::MutexLock lock(&mutex_);
  const auto found = index_.find(key);
  // A later version can have the address of one that is gone.
  if (found == index_.end() || found->second->version.expired()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->lookups;
}

void LookupCache::Add(absl::string_view key, const std::shared_ptr<const void>& version,
                      Pointer lookups) {
  const size_t bytes = kBytesPerEntry + key.size() + lookups->bytes;
  if (bytes > capacity_bytes_) return;
  Entries added;
  added.push_back({std::string(key), version, std::move(lookups), bytes});
  Entries dropped;
  const absl::MutexLock lock(&mutex_);
  bytes_since_sweep_ += bytes;
  if (bytes_since_sweep_ >= entries_.size() * kBytesPerSweptEntry) DropOldVersions(dropped);
  if (const auto found = index_.find(key); found != index_.end()) {
    if (!found->second->version.expired()) return;
    Drop(found->second, dropped);
  }
  for (auto next = entries_.begin(); next != entries_.end() && bytes_ + bytes > capacity_bytes_;) {
    const auto entry = next++;
    if (entry->lookups.use_count() == 1) Drop(entry, dropped);
  }
  if (bytes_ + bytes > capacity_bytes_) return;
  index_.emplace(added.front().key, added.begin());
  entries_.splice(entries_.end(), added);
  bytes_ += bytes;
}

void LookupCache::Drop(Entries::iterator entry, Entries& dropped) {
  index_.erase(entry->key);
  bytes_ -= entry->bytes;
  dropped.splice(dropped.end(), entries_, entry);
}

void LookupCache::DropOldVersions(Entries& dropped) {
  bytes_since_sweep_ = 0;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (entry->version.expired() && entry->lookups.use_count() == 1) Drop(entry, dropped);
  }
}

size_t LookupCache::bytes() const {
  const absl::MutexLock lock(&mutex_);
  return bytes_;
}

}  // namespace gpuagg::engine
