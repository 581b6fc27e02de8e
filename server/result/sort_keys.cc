#include "server/result/sort_keys.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "server/base/radix_sort.h"
#include "server/base/sorting.h"
#include "server/base/status.h"
#include "server/base/threads.h"

namespace gpuagg::engine::result {
namespace {

// The radix sort recurses along a key. Rows that are equal past these bounds are compared instead.
constexpr size_t kMaxTextBytes = 256;
constexpr size_t kMaxKeyBits = 4096;

size_t BitsOf(UInt128 value) {
  const auto high = static_cast<uint64_t>(value >> 64);
  return high != 0 ? 64 + std::bit_width(high) : std::bit_width(static_cast<uint64_t>(value));
}

// What some cells of a sort key hold. For text, the bounds are of its length.
struct Extent {
  Int128 least = kGreatestInt128;
  Int128 greatest = -kGreatestInt128;
  bool has_nulls = false;

  void Add(const Extent& other) {
    least = std::min(least, other.least);
    greatest = std::max(greatest, other.greatest);
    has_nulls |= other.has_nulls;
  }
};

// One sort key's cells, for each row to be sorted.
class KeyColumn {
 public:
  KeyColumn(SortKey key, MemoryBudget& budget)
      : key_(std::move(key)), words_(budget), numbers_(budget), nulls_(budget) {}

  const SortKey& key() const { return key_; }
  DataType type() const { return key_.expr.type; }

  [[nodiscard]] bool MakeRoom(size_t rows) {
    return nulls_.Extend(rows) && (takes_one_word_ ? words_.Extend(rows) : numbers_.Extend(rows));
  }

  void Store(size_t first, std::span<const Cell> cells, Extent& extent) const {
    Extent own;
    const bool is_text = type().is_text();
    for (size_t row = first; const Cell& cell : cells) {
      nulls_[row] = cell.has_value() ? 0 : 1;
      if (takes_one_word_) {
        words_[row++] = static_cast<int64_t>(cell.number);
      } else {
        numbers_[row++] = cell.number;
      }
      const Int128 measure = is_text ? cell.text().size() : cell.number;
      own.Add(cell.has_value() ? Extent{measure, measure} : Extent{.has_nulls = true});
    }
    extent.Add(own);
  }

  bool IsNull(size_t row) const { return extent.has_nulls && nulls_[row] != 0; }
  Int128 NumberAt(size_t row) const { return takes_one_word_ ? words_[row] : numbers_[row]; }
  // Empty for NULL.
  absl::string_view TextAt(size_t row) const { return Cell::Number(numbers_[row]).text(); }
  Cell CellAt(size_t row) const { return IsNull(row) ? Cell::Null() : Cell::Number(NumberAt(row)); }

  Extent extent;  // of all the rows, once they are stored

 private:
  const SortKey key_;
  const bool takes_one_word_ = !type().is_text() && !type().is_wide() && !type().is_unconstrained();
  Buffer<int64_t> words_;
  Buffer<Int128> numbers_;
  Buffer<uint8_t> nulls_;
};

// A row's address is its index in the columns.
class NormalizedKeys final : public RadixSorter {
 public:
  NormalizedKeys(const std::deque<KeyColumn>& columns, size_t rows)
      : RadixSorter(static_cast<int>(std::bit_width(rows))), columns_(columns) {
    for (const KeyColumn& column : columns) {
      is_whole_order_ = key_bits_ < kMaxKeyBits && AddFields(column);
      if (!is_whole_order_) break;
    }
  }

 private:
  // The bits of the key from `first_bit` to `end_bit`.
  struct Field {
    enum class Kind : uint8_t { kIsNull, kNumber, kBytes, kLength, kPrefix };

    const KeyColumn* column;
    Kind kind;
    size_t first_bit;
    size_t end_bit;
  };
  using enum Field::Kind;

  // Returns whether the fields decide the column's order.
  bool AddFields(const KeyColumn& column) {
    const auto add = [&](Field::Kind kind, size_t bits) {
      fields_.push_back({&column, kind, key_bits_, key_bits_ + bits});
      key_bits_ += bits;
    };
    const auto [least, greatest, has_nulls] = column.extent;
    if (least > greatest) return true;
    if (column.type().is_unconstrained()) {
      add(kPrefix, 64);
      return false;
    }
    if (has_nulls) add(kIsNull, 1);
    if (column.type().is_text()) {
      add(kBytes, 8 * std::min(static_cast<size_t>(greatest), kMaxTextBytes));
      if (greatest > Int128{kMaxTextBytes}) return false;
    }
    // The bytes are padded with zeros, so a text's length tells it from one that ends in zeros.
    add(column.type().is_text() ? kLength : kNumber,
        BitsOf(static_cast<UInt128>(greatest) - static_cast<UInt128>(least)));
    return true;
  }

  size_t key_bits() const override { return key_bits_; }
  bool key_is_whole_order() const override { return is_whole_order_; }

  void FillKeys(Words words, size_t first_bit) const override {
    for (const Field& field : fields_) {
      const size_t first = std::max(first_bit, field.first_bit);
      const size_t end = std::min(first_bit + bits_per_word(), field.end_bit);
      if (first < end) FillField(field, first, end, 64 - (end - first_bit), words);
    }
  }

  // Puts the key's bits from `first` to `end`, which are the field's, into the words at `shift`.
  void FillField(const Field& field, size_t first, size_t end, size_t shift, Words words) const {
    const KeyColumn& column = *field.column;
    const SortKey& key = column.key();
    const uint64_t mask = (uint64_t{1} << (end - first)) - 1;
    const size_t dropped_bits = field.end_bit - end;
    const auto fill = [&](bool reverses, auto bits_of) {
      const uint64_t flip = reverses ? mask : 0;
      for (uint64_t& word : words) word |= ((bits_of(AddressIn(word)) & mask) ^ flip) << shift;
    };
    const auto above_least = [least = static_cast<UInt128>(column.extent.least),
                              dropped_bits](Int128 value) {
      return static_cast<uint64_t>((static_cast<UInt128>(value) - least) >> dropped_bits);
    };
    switch (field.kind) {
      case kIsNull:
        return fill(key.nulls_first, [&](size_t row) { return column.IsNull(row) ? 1U : 0U; });
      case kNumber:
        return fill(key.descending, [&](size_t row) { return above_least(column.NumberAt(row)); });
      case kLength:
        return fill(key.descending,
                    [&](size_t row) { return above_least(column.TextAt(row).size()); });
      case kBytes:
        return fill(key.descending, [&, skipped = first - field.first_bit](size_t row) {
          const absl::string_view rest = absl::ClippedSubstr(column.TextAt(row), skipped / 8);
          return PrefixOf(rest) << (skipped % 8) >> (64 - (end - first));
        });
      case kPrefix:
        return fill(false, [&](size_t row) {
          return SortPrefix(column.CellAt(row), column.type(), key.descending, key.nulls_first) >>
                 dropped_bits;
        });
    }
  }

  // Texts often have long beginnings in common, or are the same.
  size_t SkipEqualBits(Words words, size_t bit) const override {
    const auto field = std::ranges::upper_bound(fields_, bit, {}, &Field::end_bit);
    if (field == fields_.end() || field->kind != kBytes) return bit;
    const size_t known = (bit - field->first_bit) / 8;
    size_t common = (field->end_bit - field->first_bit) / 8 - known;
    const auto rest_of = [&](uint64_t word) {
      return absl::ClippedSubstr(field->column->TextAt(AddressIn(word)), known, common);
    };
    for (size_t i = 1; i < words.size() && common > 0; ++i) {
      const absl::string_view a = rest_of(words[0]);
      const absl::string_view b = rest_of(words[i]);
      if (a.size() == b.size() && (a.data() == b.data() || a == b)) continue;
      common = std::ranges::mismatch(a, b).in1 - a.begin();
    }
    return std::max(bit, field->first_bit + 8 * (known + common));
  }

  void SortEqualKeys(Words words, size_t threads) const override {
    if (is_whole_order_) return;
    const auto less = [this](uint64_t a, uint64_t b) {
      for (const KeyColumn& column : columns_) {
        const SortKey& key = column.key();
        const int order = CompareSortCells(column.CellAt(AddressIn(a)), column.CellAt(AddressIn(b)),
                                           column.type(), key.descending, key.nulls_first);
        if (order != 0) return order < 0;
      }
      return AddressIn(a) < AddressIn(b);
    };
    if (!std::ranges::is_sorted(words, less)) SortOnThreads(words, less, threads);
  }

  const std::deque<KeyColumn>& columns_;
  std::vector<Field> fields_;
  size_t key_bits_ = 0;
  bool is_whole_order_ = true;
};

void AddTieBreakers(Groups& groups, std::span<const GroupId> rows, std::deque<KeyColumn>& columns) {
  // The sort keeps the order of ties, and selected rows are numbered by position.
  if (groups.selected.size() > 0 && std::ranges::is_sorted(rows)) return;
  const std::vector<Expr>& keys = groups.plan->first_stage().keys;
  for (int index = 0; index < std::ssize(keys); ++index) {
    const Expr key{.op = Op::kKey, .type = keys[index].type, .index = index};
    const auto is_key = [&](const KeyColumn& column) { return column.key().expr == key; };
    if (std::ranges::none_of(columns, is_key)) columns.emplace_back(SortKey{key}, groups.budget);
  }
}

void Evaluate(std::span<const GroupId> rows, ThreadEvaluators& evaluators,
              std::deque<KeyColumn>& columns) {
  const size_t threads = evaluators.size();
  std::vector extents(threads, std::vector<Extent>(columns.size()));
  RunInParallel(threads, [&](size_t thread) {
    Cell cells[kCellBatch];
    const size_t end = rows.size() * (thread + 1) / threads;
    for (size_t first = rows.size() * thread / threads; first < end; first += kCellBatch) {
      const std::span batch = rows.subspan(first, std::min(kCellBatch, end - first));
      for (size_t i = 0; i < columns.size(); ++i) {
        evaluators[thread].Evaluate(columns[i].key().expr, batch, cells);
        columns[i].Store(first, {cells, batch.size()}, extents[thread][i]);
      }
    }
  });
  for (const std::vector<Extent>& found : extents) {
    for (size_t i = 0; i < columns.size(); ++i) columns[i].extent.Add(found[i]);
  }
}

}  // namespace

uint64_t SortPrefix(const Cell& cell, DataType type, bool descending, bool nulls_first) {
  if (!cell.has_value()) return nulls_first ? 0 : ~uint64_t{0};
  uint64_t prefix = 0;
  if (type.is_text()) {
    prefix = PrefixOf(cell.text());
  } else if (type.is_unconstrained()) {
    Decimal decimal;
    Unpack(cell.numeric(), decimal);
    prefix = kernels::decimal_prefix(&decimal) ^ (uint64_t{1} << 63);
  } else {
    using Range = std::numeric_limits<int64_t>;
    prefix = static_cast<uint64_t>(std::clamp<Int128>(cell.number, Range::min(), Range::max()) -
                                   Range::min());
  }
  return descending ? ~prefix : prefix;
}

int CompareSortCells(const Cell& a, const Cell& b, DataType type, bool descending,
                     bool nulls_first) {
  constexpr size_t kBytesPerStep = 16;
  CountComparison(1 + (type.is_text() ? a.text().size() / kBytesPerStep : 0));
  if (a.kind != b.kind) return a.has_value() == nulls_first ? 1 : -1;
  const int order = CompareCells(a, b, type);
  if (order == 0) return 0;
  return (order < 0) != descending ? -1 : 1;
}

absl::Status SortByRadix(Groups& groups, GroupEvaluator& evaluator,
                         std::span<const SortKey> order_by, std::span<GroupId> rows) {
  std::deque<KeyColumn> columns;
  for (const SortKey& key : order_by) columns.emplace_back(key, groups.budget);
  AddTieBreakers(groups, rows, columns);
  Buffer<uint64_t> words(groups.budget);
  Buffer<uint64_t> spare(groups.budget);
  const auto make_room = [&](KeyColumn& column) { return column.MakeRoom(rows.size()); };
  if (!words.Extend(rows.size()) || !spare.Extend(rows.size()) ||
      !std::ranges::all_of(columns, make_room)) {
    return groups.budget.Refusal();
  }
  // The cells point to what these hold.
  ThreadEvaluators evaluators(
      evaluator, std::clamp<size_t>(rows.size() / kMinItemsPerThread, 1, MaxThreadsPerCall()));
  Evaluate(rows, evaluators, columns);
  RETURN_IF_ERROR(evaluators.TakeError());

  SplitOverThreads(rows.size(), [&](size_t first, size_t end) {
    std::iota(words.data() + first, words.data() + end, first);
  });
  NormalizedKeys keys(columns, rows.size());
  RETURN_IF_ERROR(
      UntilInterrupted([&] { keys.Sort(words.span(), spare.span(), evaluators.size()); }));
  RETURN_IF_ERROR(RequestScope::status());
  SplitOverThreads(rows.size(), [&](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) words[i] = rows[keys.AddressIn(words[i])];
  });
  SplitOverThreads(rows.size(), [&](size_t first, size_t end) {
    std::copy(words.data() + first, words.data() + end, rows.data() + first);
  });
  return absl::OkStatus();
}

}  // namespace gpuagg::engine::result
