#include "server/exec/lookup_cache.h"

#include <algorithm>
#include <iterator>
#include <type_traits>
#include <utility>
#include <variant>

#include "server/exec/joined_sides.h"
#include "server/exec/lookups.h"

namespace gpuagg::engine {
namespace {

// By default that is about half of the memory that DefaultLimits() gives to no limit.
constexpr size_t kWorkingBytesPerCachedByte = 5;
// Of an entry's nodes in the list and the index, and of its empty containers.
constexpr size_t kBytesPerEntry = 1024;
// Making this many bytes of tables costs far more than a look at one entry.
constexpr size_t kBytesPerSweptEntry = 1024;

template <typename T>
void Append(const T& item, std::string& key) {
  key.append(reinterpret_cast<const char*>(&item), reinterpret_cast<const char*>(&item + 1));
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
// Without a query, the columns have those numbers already.
void AppendExpr(const Expr& expr, const Query* query, size_t call, std::string& key) {
  Append(expr.op == Op::kParameter ? Op::kConstant : expr.op, key);
  Append(expr.type, key);
  if (expr.op == Op::kParameter)
    return AppendValue(query->parameters[expr.index].ValueAt(call), key);
  if (expr.op == Op::kConstant) return AppendValue(expr.value, key);
  const bool is_renumbered = expr.op == Op::kColumn && query != nullptr;
  Append(is_renumbered ? query->plan().columns[expr.index] : expr.index, key);
  if (expr.op == Op::kKeyCode) AppendValue(std::string(IdentityOfJoins(*query)), key);
  Append(static_cast<uint32_t>(expr.args.size()), key);
  for (const Expr& arg : expr.args) AppendExpr(arg, query, call, key);
}

std::string KeyOfTables(char kind, const LookupRequest& request, const void* source) {
  std::string key(1, kind);
  Append(source, key);
  if (source == request.query.table.get()) {
    AppendValue(std::string(IdentityOfJoins(request.query)), key);
  }
  Append(request.start, key);
  Append(request.tables.size(), key);
  for (const auto& table : request.tables) {
    AppendExpr(table.input->expr, &request.query, request.first_call, key);
  }
  return key;
}

}  // namespace

size_t LookupCache::CapacityFor(const Limits& limits) {
  return limits.max_working_bytes / kWorkingBytesPerCachedByte;
}

bool LookupCache::CanKeepTables(const LookupRequest& request) {
  const auto is_per_row = [](const auto& table) { return table.input->is_per_row(); };
  return request.query.table != nullptr && !request.tables.empty() &&
         std::ranges::none_of(request.tables, is_per_row);
}

std::string LookupCache::KeyOfCompact(const LookupRequest& request, const void* source) {
  return KeyOfTables('c', request, source);
}

std::string LookupCache::KeyOfLookups(const LookupRequest& request) {
  const TextDomain* domain = request.domain;
  const bool is_ordered = domain != nullptr && domain->is_ordered;
  std::string key = KeyOfTables(is_ordered ? 'o' : 'u', request, request.query.table.get());
  if (domain == nullptr) return key;
  if (request.call_count > 1 && std::ranges::any_of(domain->constants, UsesParameters)) return {};
  for (const Expr& constant : domain->constants) {
    AppendExpr(constant, &request.query, request.first_call, key);
  }
  return key;
}

std::string LookupCache::KeyOfValues(char kind, const void* version, std::span<const Expr> values) {
  std::string key(1, kind);
  Append(version, key);
  for (const Expr& value : values) AppendExpr(value, nullptr, 0, key);
  return key;
}

LookupCache::Pointer LookupCache::Find(absl::string_view key) {
  const absl::MutexLock lock(&mutex_);
  const auto found = index_.find(key);
  // A later source can have the address of one that is gone.
  if (found == index_.end() || found->second->source.expired()) return nullptr;
  entries_.splice(entries_.end(), entries_, found->second);
  return found->second->value;
}

LookupCache::Pointer LookupCache::Add(absl::string_view key,
                                      const std::shared_ptr<const void>& source, Pointer value,
                                      size_t value_bytes) {
  const size_t bytes = kBytesPerEntry + key.size() + value_bytes;
  Entries added;
  added.push_back({std::string(key), source, value, bytes});
  Entries dropped;
  const absl::MutexLock lock(&mutex_);
  bytes_since_sweep_ += bytes;
  if (bytes_since_sweep_ >= entries_.size() * kBytesPerSweptEntry) DropExpired(dropped);
  if (const auto found = index_.find(key); found != index_.end()) {
    const Entry& earlier = *found->second;
    if (earlier.value != value && !earlier.source.expired()) return earlier.value;
    Drop(found->second, dropped);
  }
  if (bytes > capacity_bytes_) return nullptr;
  for (auto next = entries_.begin(); next != entries_.end() && bytes_ + bytes > capacity_bytes_;) {
    const auto entry = next++;
    if (entry->value.use_count() == 1) Drop(entry, dropped);
  }
  if (bytes_ + bytes > capacity_bytes_) return nullptr;
  index_.emplace(added.front().key, added.begin());
  entries_.splice(entries_.end(), added);
  bytes_ += bytes;
  return value;
}

void LookupCache::Clear() {
  Entries dropped;
  const absl::MutexLock lock(&mutex_);
  while (!entries_.empty()) Drop(entries_.begin(), dropped);
}

void LookupCache::Drop(Entries::iterator entry, Entries& dropped) {
  index_.erase(entry->key);
  bytes_ -= entry->bytes;
  dropped.splice(dropped.end(), entries_, entry);
}

void LookupCache::DropExpired(Entries& dropped) {
  bytes_since_sweep_ = 0;
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (entry->source.expired() && entry->value.use_count() == 1) Drop(entry, dropped);
  }
}

size_t LookupCache::bytes() const {
  const absl::MutexLock lock(&mutex_);
  return bytes_;
}

}  // namespace gpuagg::engine
