#include "server/exec/key_index.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "kernels/abi/hashing.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/base/utf8.h"
#include "server/exec/row_values.h"
#include "server/exec/scan_task.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

// Twice as many slots must still fit 32 bits.
constexpr uint64_t kMaxSideRows = uint64_t{1} << 30;
// A key that repeats mostly does so among the first rows, which spares a large table its index.
constexpr uint64_t kTriedRows = 64 * kKiB;
// An array this sparse is no larger than a hash table. One for 256 times the rows is still worth
// its quicker probes while it fits a core's cache, as for dates written as 20240131.
constexpr uint64_t kDenseKeysPerRow = 8;
constexpr uint64_t kCachedKeysPerRow = 256;
constexpr uint64_t kMostCachedKeys = 128 * kKiB;
constexpr size_t kMostShownBytes = 100;

}  // namespace

// Indexes the first rows of a source.
class KeyIndex::Maker {
 public:
  Maker(const RelationKey& key, const Source& source, uint64_t rows, MemoryCharge& charge)
      : key_(key), source_(source), rows_(rows), charge_(charge), values_(source.columns.size()) {
    for (const Expr& value : key.values) {
      words_ += WordCountOf(value.type);
      columns_.push_back(ColumnsIn(value));
      if (!value.type.is_text()) continue;
      index_->texts_.push_back(value.op == Op::kColumn
                                   ? source.columns[value.index].dictionary
                                   : &index_->computed_.emplace_back().dictionary);
    }
  }

  absl::StatusOr<std::shared_ptr<KeyIndex>> Run() && {
    static std::atomic<uint64_t> serials = 0;
    index_->serial_ = ++serials;
    RETURN_IF_ERROR(ReadKeys());
    RETURN_IF_ERROR(Insert());
    return std::move(index_);
  }

 private:
  absl::StatusOr<Value> ValueAt(size_t value, const SourceChunk& chunk, uint32_t row) {
    for (const Expr& column : columns_[value]) {
      ASSIGN_OR_RETURN(values_[column.index],
                       ValueOfHeld(HeldValue(chunk.columns[column.index], row), column.type,
                                   source_.columns[column.index]));
    }
    return Evaluate(key_.values[value], {.columns = values_});
  }

  absl::StatusOr<Int128> CodeOf(std::string text, ComputedTexts& texts) {
    if (const std::optional<int32_t> known = texts.dictionary.Find(text)) return *known;
    index_->computed_bytes_ += sizeof(std::string) + text.size() + ViewDictionary::kBytesPerEntry;
    RETURN_IF_ERROR(charge_.Cover(index_->computed_bytes_));
    return texts.dictionary.Add(texts.strings.emplace_back(std::move(text)));
  }

  // Leaves `key` short of words if the row has a NULL in it.
  absl::Status ReadKey(const SourceChunk& chunk, uint32_t row, Key& key) {
    key.clear();
    size_t computed = 0;
    for (size_t i = 0; i < key_.values.size(); ++i) {
      const Expr& expr = key_.values[i];
      std::optional<Int128> held;
      if (expr.op == Op::kColumn) {
        held = HeldValue(chunk.columns[expr.index], row);
      } else {
        ASSIGN_OR_RETURN(Value value, ValueAt(i, chunk, row));
        if (auto* text = std::get_if<std::string>(&value)) {
          ASSIGN_OR_RETURN(held, CodeOf(std::move(*text), index_->computed_[computed++]));
        } else {
          held = HeldOf(value);
        }
      }
      if (!held) break;
      AppendWords(*held, expr.type, key);
    }
    return absl::OkStatus();
  }

  absl::Status ReadKeys() {
    RETURN_IF_ERROR(keys_charge_.Cover(rows_ * (words_ * sizeof(int64_t) + sizeof(uint32_t))));
    keys_.reserve(rows_ * words_);
    key_rows_.reserve(rows_);
    Key key;
    for (const SourceChunk& chunk : source_.chunks) {
      for (uint32_t row = 0; row < chunk.rows && chunk.first_row + row < rows_; ++row) {
        if (!RequestScope::Spend(words_)) return RequestScope::status();
        RETURN_IF_ERROR(ReadKey(chunk, row, key));
        if (key.size() < words_) continue;
        keys_.insert(keys_.end(), key.begin(), key.end());
        key_rows_.push_back(static_cast<uint32_t>(chunk.first_row + row));
      }
    }
    index_->facts_.has_nulls = key_rows_.size() < rows_;
    return absl::OkStatus();
  }

  absl::Status MakeTable() {
    KeyIndex& index = *index_;
    const uint64_t count = key_rows_.size();
    if (words_ == 1) {
      const auto [least, greatest] =
          count == 0 ? std::ranges::minmax_result<int64_t>{0, -1} : std::ranges::minmax(keys_);
      const Int128 range = Int128{greatest} - least + 1;
      index.is_dense_ = range <= std::min(count * kDenseKeysPerRow, 2 * kMaxSideRows) ||
                        range <= std::min(count * kCachedKeysPerRow, kMostCachedKeys);
      index.least_ = least;
      index.size_ = static_cast<uint32_t>(range);
    }
    if (!index.is_dense_) {
      index.size_ = static_cast<uint32_t>(2 * count + 1);
      RETURN_IF_ERROR(
          charge_.Cover(index.computed_bytes_ + index.size_ * (words_ + 1) * sizeof(int64_t)));
      index.table_ = SideTable::OfSlots(index.size_, words_ + 1);
      return absl::OkStatus();
    }
    bool keys_are_rows = true;
    for (size_t i = 0; i < count; ++i) {
      keys_are_rows &= key_rows_[i] == i && std::cmp_equal(keys_[i] - index.least_, i);
    }
    if (keys_are_rows) return absl::OkStatus();
    const size_t width = SideTable::WidthFor({0, rows_});
    RETURN_IF_ERROR(charge_.Cover(index.computed_bytes_ + index.size_ * width));
    index.table_ = std::make_unique<SideTable>(index.size_, width);
    return absl::OkStatus();
  }

  absl::Status Insert() {
    RETURN_IF_ERROR(MakeTable());
    KeyIndex& index = *index_;
    for (size_t i = 0; index.table_ != nullptr && i < key_rows_.size(); ++i) {
      if (!RequestScope::Spend(words_)) return RequestScope::status();
      const std::span key = std::span(keys_).subspan(i * words_, words_);
      if (index.Find(key)) {
        if (key_.rule != RelationKey::Rule::kMayRepeat) return NoteRepeat(key_rows_[i]);
      } else if (index.is_dense_) {
        index.table_->Set(key[0] - index.least_, key_rows_[i]);
      } else {
        int64_t* slot = index.SlotOf(key);
        slot[0] = int64_t{key_rows_[i]} + 1;
        std::ranges::copy(key, slot + 1);
      }
    }
    return absl::OkStatus();
  }

  absl::Status NoteRepeat(uint32_t row) {
    index_->table_ = nullptr;
    KeyFacts& facts = index_->facts_;
    facts.repeats = true;
    const SourceChunk& chunk = ChunkOf(source_.chunks, row);
    for (size_t i = 0; i < key_.shown.size(); ++i) {
      // This reads the columns that the value has.
      RETURN_IF_ERROR(ValueAt(i, chunk, row - chunk.first_row).status());
      ASSIGN_OR_RETURN(const Value value, Evaluate(key_.shown[i], {.columns = values_}));
      absl::StrAppend(&facts.repeated, i > 0 ? ", " : "",
                      Abridged(FormatValue(value, key_.shown[i].type), kMostShownBytes));
    }
    return absl::OkStatus();
  }

  const RelationKey& key_;
  const Source& source_;
  const uint64_t rows_;
  MemoryCharge& charge_;
  std::shared_ptr<KeyIndex> index_ = std::make_shared<KeyIndex>();
  size_t words_ = 0;
  std::vector<std::vector<Expr>> columns_;  // that each of the key's values reads
  std::vector<Value> values_;
  // The keys that have no NULL, and their rows.
  std::vector<int64_t> keys_;
  std::vector<uint32_t> key_rows_;
  MemoryCharge keys_charge_;
};

void KeyIndex::AppendWords(Int128 held, DataType type, Key& key) {
  key.push_back(static_cast<int64_t>(held));
  if (type.is_wide()) key.push_back(static_cast<int64_t>(held >> 64));
}

absl::StatusOr<std::shared_ptr<KeyIndex>> KeyIndex::Make(const RelationKey& key, const Source& rows,
                                                         MemoryCharge& charge) {
  if (rows.rows > 4 * kTriedRows && key.rule != RelationKey::Rule::kMayRepeat) {
    ASSIGN_OR_RETURN(std::shared_ptr<KeyIndex> tried, Maker(key, rows, kTriedRows, charge).Run());
    if (tried->facts().repeats) return tried;
  }
  RETURN_IF_ERROR(CheckLimit("rows in a joined table", rows.rows, kMaxSideRows));
  return Maker(key, rows, rows.rows, charge).Run();
}

size_t KeyIndex::bytes() const {
  return computed_bytes_ + (table_ != nullptr ? table_->bytes() : 0);
}

int64_t* KeyIndex::SlotOf(std::span<const int64_t> key) const {
  uint64_t hash = HashSeed();
  for (const int64_t word : key) hash = kernels::hash_with(hash, word);
  for (size_t slot = kernels::slot_for(hash, size_);; slot = slot + 1 == size_ ? 0 : slot + 1) {
    int64_t* held = table_->words() + slot * (key.size() + 1);
    if (held[0] == 0 || std::equal(key.begin(), key.end(), held + 1)) return held;
  }
}

std::optional<uint32_t> KeyIndex::Find(std::span<const int64_t> key) const {
  if (!is_dense_) {
    const int64_t held = *SlotOf(key);
    return held == 0 ? std::nullopt : std::optional<uint32_t>(held - 1);
  }
  const uint64_t place = static_cast<uint64_t>(key[0]) - static_cast<uint64_t>(least_);
  if (place >= size_) return std::nullopt;
  if (table_ == nullptr) return place;
  const kernels::Cell row = table_->Get(place);
  return row.is_null != 0 ? std::nullopt : std::optional<uint32_t>(row.value);
}

void KeyIndex::Describe(kernels::ColumnRef& column) const {
  column.encoding = is_dense_ ? kernels::kDenseKeys : kernels::kHashedKeys;
  column.validity_byte = static_cast<uint64_t>(least_);
  column.lookup_size = size_;
  // The probe itself finds the row, which the load then leaves as it is.
  if (!is_dense_) column.flags &= ~uint32_t{kernels::kHasLookup};
}

}  // namespace gpuagg::engine
