#include "server/exec/leading_texts.h"

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "server/base/threads.h"
#include "server/exec/lookup_cache.h"
#include "server/exec/string_work.h"

namespace gpuagg::engine {
namespace {

// A kernel searches a list of this many codes in less time than it takes to read a string.
constexpr size_t kLeadingTexts = 32;

// Compares codes by their strings.
struct TextOrder {
  std::span<const absl::string_view> entries;
  bool descending;

  bool IsBefore(absl::string_view a, absl::string_view b) const {
    return descending ? b < a : a < b;
  }
  bool operator()(size_t a, size_t b) const { return IsBefore(entries[a], entries[b]); }
};

// The leading codes among the first `covered` of a dictionary, in order.
struct LeadingCodes {
  size_t covered = 0;
  std::vector<size_t> codes;

  void Offer(size_t code, const TextOrder& order) {
    if (codes.size() == kLeadingTexts) {
      if (!order(code, codes.back())) return;
      codes.pop_back();
    }
    codes.insert(std::ranges::upper_bound(codes, code, order), code);
  }

  void CoverAll(const TextOrder& order) {
    absl::Mutex mutex;
    SplitOverThreads(order.entries.size() - covered, [&](size_t first, size_t end) {
      LeadingCodes part;
      // Strings often arrive sorted, and from the wrong end each would displace another.
      const bool goes_backwards = first < end && order(covered + end - 1, covered + first);
      for (size_t i = first; i < end; ++i) {
        part.Offer(covered + (goes_backwards ? first + end - 1 - i : i), order);
      }
      const absl::MutexLock lock(&mutex);
      for (const size_t code : part.codes) Offer(code, order);
    });
    covered = order.entries.size();
  }
};

struct CachedCodes {
  absl::Mutex mutex;
  LeadingCodes leading ABSL_GUARDED_BY(mutex);
};

std::shared_ptr<CachedCodes> CachedFor(const SourceColumn& column, bool descending,
                                       LookupCache* cache) {
  auto fresh = std::make_shared<CachedCodes>();
  if (cache == nullptr || column.lineage == nullptr) return fresh;
  const std::string key = absl::StrFormat("%c%p", descending ? '>' : '<', column.lineage->get());
  const LookupCache::Pointer kept =
      cache->Add(key, *column.lineage, fresh, kLeadingTexts * sizeof(size_t));
  return kept == nullptr ? fresh : std::static_pointer_cast<CachedCodes>(kept);
}

}  // namespace

void FindLeadingTexts(const Query& query, uint64_t rows, Cutoff& cutoff) {
  const Expr* key = CutoffKey(query.plan());
  const auto* last = std::get_if<std::string>(&cutoff.value);
  if (cutoff.leading_texts || last == nullptr || key == nullptr || !IsTextColumn(*key) ||
      query.prepared->scans[0].inputs.string_costs.order == 0) {
    return;
  }
  const SourceColumn& column = query.source.columns[query.plan().columns[key->index]];
  const TextOrder order{column.dictionary->entries(),
                        query.plan().last_stage().order_by[0].descending};
  const std::shared_ptr<CachedCodes> cached =
      CachedFor(column, order.descending, query.lookup_cache);
  LeadingCodes leading;
  {
    // A later version of the table may have covered strings that this one lacks.
    const absl::MutexLock lock(&cached->mutex);
    if (cached->leading.covered <= order.entries.size()) leading = cached->leading;
  }
  if (const size_t left = order.entries.size() - leading.covered; left > 0) {
    if (static_cast<double>(rows) < static_cast<double>(left) * RowsWorthString(query)) return;
    leading.CoverAll(order);
    const absl::MutexLock lock(&cached->mutex);
    if (cached->leading.covered < leading.covered) cached->leading = leading;
  }
  if (leading.codes.empty() || order.IsBefore(order.entries[leading.codes.back()], *last)) return;
  cutoff.leading_texts.emplace();
  for (const size_t code : leading.codes) {
    if (order.IsBefore(*last, order.entries[code])) break;
    cutoff.leading_texts->emplace_back(order.entries[code]);
  }
}

}  // namespace gpuagg::engine
