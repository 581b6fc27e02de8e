#include "server/exec/joined_sides.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/abi/row_error.h"
#include "server/base/status.h"
#include "server/exec/lookup_cache.h"
#include "server/exec/row_values.h"
#include "server/exec/string_work.h"
#include "server/scalar/row_function.h"

namespace gpuagg::engine {
namespace {

// Launches stand still while a pool is written, which a table that is used once must repay.
constexpr size_t kFewestPooledBytesOfResult = 256 * kKiB;

// One column of a side, by row.
struct SideColumn {
  ColumnStats stats;
  std::vector<std::unique_ptr<SideTable>> words;

  size_t bytes() const {
    size_t all = 0;
    for (const auto& word : words) all += word->bytes();
    return all;
  }
};

template <typename Visit>
absl::Status VisitValues(const Source& rows, int column, const Visit& visit) {
  for (const SourceChunk& chunk : rows.chunks) {
    if (!RequestScope::Spend(chunk.rows)) return RequestScope::status();
    for (uint32_t row = 0; row < chunk.rows; ++row) {
      visit(chunk.first_row + row, HeldValue(chunk.columns[column], row));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<SideColumn>> MakeColumn(const Source& rows, int column,
                                                       DataType type, MemoryCharge& charge) {
  auto made = std::make_shared<SideColumn>(SideColumn{rows.columns[column].stats});
  const auto word_of = [](Int128 held, size_t word) {
    return static_cast<int64_t>(held >> 64 * word);
  };
  const auto widen = [](std::optional<ValueRange>& range, Int128 value) {
    if (!range) range = {value, value};
    range = {std::min(range->least, value), std::max(range->greatest, value)};
  };
  std::optional<ValueRange> range;
  std::vector<std::optional<ValueRange>> word_ranges(WordCountOf(type));
  made->stats.has_nulls = false;
  RETURN_IF_ERROR(VisitValues(rows, column, [&](uint64_t /*row*/, std::optional<Int128> held) {
    made->stats.has_nulls |= !held;
    if (!held) return;
    widen(range, *held);
    for (size_t word = 0; word < word_ranges.size(); ++word) {
      widen(word_ranges[word], word_of(*held, word));
    }
  }));
  if (!type.is_text()) made->stats.range = range.value_or(ValueRange{0, 0});
  if (type.is_numeric() && !RangeOfType(type).Contains(*made->stats.range)) {
    return RowErrorStatus(kernels::kBadNumericInput);
  }
  for (size_t word = 0; word < word_ranges.size(); ++word) {
    const size_t width = SideTable::WidthFor(word_ranges[word].value_or(ValueRange{0, 0}));
    RETURN_IF_ERROR(charge.Cover(made->bytes() + rows.rows * width));
    SideTable& table = *made->words.emplace_back(std::make_unique<SideTable>(rows.rows, width));
    RETURN_IF_ERROR(VisitValues(rows, column, [&](uint64_t row, std::optional<Int128> held) {
      if (held) table.Set(row, word_of(*held, word));
    }));
  }
  return made;
}

// Returns what the cache has under the key, or else what `make` gives, which it tries to keep
// there. If it cannot, `charges` gets that object's charge.
template <typename T, typename Make>
absl::StatusOr<std::shared_ptr<const T>> FindOrMake(LookupCache* cache, const RelationRows& rows,
                                                    const std::string& key, const Make& make,
                                                    std::deque<MemoryCharge>& charges) {
  if (rows.version == nullptr) cache = nullptr;
  if (cache != nullptr) {
    if (const LookupCache::Pointer cached = cache->Find(key))
      return std::static_pointer_cast<T>(cached);
  }
  MemoryCharge charge;
  ASSIGN_OR_RETURN(std::shared_ptr<T> made, make(charge));
  if (cache != nullptr) {
    if (const LookupCache::Pointer kept = cache->Add(key, rows.version, made, made->bytes())) {
      return std::static_pointer_cast<T>(kept);
    }
  }
  charges.push_back(std::move(charge));
  return made;
}

absl::StatusOr<std::shared_ptr<const KeyIndex>> IndexOf(const RelationKey& key,
                                                        const RelationRows& rows,
                                                        LookupCache* cache,
                                                        std::deque<MemoryCharge>& charges) {
  const char kind = key.rule == RelationKey::Rule::kMayRepeat ? 'r' : 'k';
  return FindOrMake<KeyIndex>(
      cache, rows, LookupCache::KeyOfValues(kind, rows.version.get(), key.values),
      [&](MemoryCharge& charge) { return KeyIndex::Make(key, rows.source, charge); }, charges);
}

absl::Status CheckRule(const RelationKey& key, const KeyFacts& facts) {
  if (key.rule != RelationKey::Rule::kPrimary) {
    return facts.repeats ? absl::UnimplementedError(RepeatedKeyMessage(key, facts))
                         : absl::OkStatus();
  }
  if (!facts.repeats && !facts.has_nulls) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("the key (", key.names, ") of \"", key.relation.name,
                   "\" repeats or has a NULL, so its other columns must appear in GROUP BY too"));
}

const RelationRows& RowsOf(const Relation& relation, const Query& query,
                           std::span<const RelationRows> results) {
  static constexpr SourceChunk kChunk{.rows = 1};
  static const auto* const one_row = new RelationRows{{.rows = 1, .chunks = {&kChunk, 1}}};
  if (relation.kind == Relation::Kind::kOneRow) return *one_row;
  return relation.kind == Relation::Kind::kTable ? query.named_tables[relation.index]
                                                 : results[relation.index];
}

absl::Status CheckKey(const RelationKey& key, const RelationRows& rows, LookupCache* cache) {
  ASSIGN_OR_RETURN(const KeyFacts facts, FactsOfKey(key, rows, cache));
  return CheckRule(key, facts);
}

absl::Status CheckResidentKeys(const Plan& plan, const Query& query) {
  std::vector<const RelationKey*> keys;
  keys.reserve(plan.joins.size() + plan.grouped_keys.size());
  for (const Join& join : plan.joins) keys.push_back(&join.key);
  for (const RelationKey& key : plan.grouped_keys) keys.push_back(&key);
  for (const RelationKey* key : keys) {
    if (key->relation.kind != Relation::Kind::kTable) continue;
    const RelationRows& rows = query.named_tables[key->relation.index];
    if (rows.version != nullptr) RETURN_IF_ERROR(CheckKey(*key, rows, query.lookup_cache));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<KeyFacts> FactsOfKey(const RelationKey& key, const RelationRows& rows,
                                    LookupCache* cache) {
  std::deque<MemoryCharge> charges;
  ASSIGN_OR_RETURN(const auto index, IndexOf(key, rows, cache, charges));
  return index->facts();
}

absl::Status CheckKeysOfTables(const Query& query) {
  for (const Subquery& subquery : *query.plan().subqueries) {
    for (const Plan& arm : subquery.arms) RETURN_IF_ERROR(CheckResidentKeys(arm, query));
  }
  return CheckResidentKeys(query.plan(), query);
}

absl::Status AttachRelations(const DeviceSet& devices, std::span<const RelationRows> results,
                             Query& query) {
  const Plan& plan = query.plan();
  const RelationRows& root = RowsOf(plan.root, query, results);
  query.source = root.source;
  query.table = root.version;
  query.joins = nullptr;
  for (const RelationKey& key : plan.grouped_keys) {
    RETURN_IF_ERROR(CheckKey(key, RowsOf(key.relation, query, results), query.lookup_cache));
  }
  if (!plan.joins.empty()) {
    FindCommonPool(devices, query);
    auto joins = std::make_shared<JoinedSides>();
    RETURN_IF_ERROR(joins->Attach(query, results));
    query.source.columns = joins->columns();
    query.joins = std::move(joins);
  }
  ChooseStringForm(devices, query);
  return absl::OkStatus();
}

absl::Status JoinedSides::Attach(const Query& query, std::span<const RelationRows> results) {
  const Plan& plan = query.plan();
  columns_.reserve(plan.columns.back() + 1);
  columns_.assign(query.source.columns.begin(), query.source.columns.end());
  tables_.resize(plan.columns.size());
  for (const Join& join : plan.joins) {
    RETURN_IF_ERROR(AttachSide(query, join, RowsOf(join.key.relation, query, results)));
  }
  return absl::OkStatus();
}

absl::Status JoinedSides::AttachSide(const Query& query, const Join& join,
                                     const RelationRows& side) {
  ASSIGN_OR_RETURN(const auto index, IndexOf(join.key, side, query.lookup_cache, charges_));
  RETURN_IF_ERROR(CheckRule(join.key, index->facts()));
  sides_.push_back({side.source, index});
  key_texts_.insert(key_texts_.end(), index->texts().begin(), index->texts().end());
  absl::StrAppend(&identity_, index->serial(), join.is_inner ? "i" : "l");

  const auto view = [&](const SideTable& table) {
    const bool is_pooled = query.common_pool != kNoPool && query.lookup_cache != nullptr &&
                           (side.version != nullptr || table.bytes() >= kFewestPooledBytesOfResult);
    return table.View({is_pooled ? query.lookup_cache->spare_room() : nullptr, query.common_pool,
                       side.version != nullptr ? side.version : token_});
  };
  columns_.resize(join.first_in_schema + side.source.columns.size());
  for (const Expr& used : join.columns) {
    const int own = query.plan().columns[used.index] - join.first_in_schema;
    const Expr stored{.op = Op::kColumn, .type = used.type, .index = own};
    ASSIGN_OR_RETURN(
        const auto made,
        FindOrMake<SideColumn>(
            query.lookup_cache, side,
            LookupCache::KeyOfValues('s', side.version.get(), {&stored, 1}),
            [&](MemoryCharge& charge) { return MakeColumn(side.source, own, used.type, charge); },
            charges_));
    held_.push_back(made);
    for (size_t word = 0; word < made->words.size(); ++word) {
      tables_[used.index][word] = view(*made->words[word]);
    }
    SourceColumn& column = columns_[join.first_in_schema + own] = side.source.columns[own];
    column.stats = made->stats;
    // An inner join's filter on its row column comes before every use of its other columns.
    column.stats.has_nulls |= !join.is_inner;
    column.zones = nullptr;
    if (column.lineage == nullptr) column.lineage = &token_;
  }
  if (index->table() != nullptr) tables_[join.row.index][0] = view(*index->table());
  columns_.push_back(
      {.stats = {.range = ValueRange{0, std::max<Int128>(side.source.rows, 1) - 1}}});
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
