#include "server/result/selected_rows.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <type_traits>
#include <utility>

#include "server/base/threads.h"
#include "server/result/texts.h"
#include "server/result/wide_values.h"

namespace gpuagg::engine::result {
namespace {

// Copying fewer values than this takes less time than waking a thread.
constexpr size_t kMinValuesPerThread = size_t{1} << 16;

// Sets `order` to the indexes of the positions, from the earliest to the latest. They are distinct,
// may have wrapped around, and are less than 2^31 apart.
void OrderByPosition(std::span<const uint32_t> positions, std::vector<uint32_t>& order) {
  const auto distance = [positions](size_t i) {
    return static_cast<int32_t>(positions[i] - positions[0]);
  };
  int32_t least = 0;
  int32_t greatest = 0;
  for (size_t i = 0; i < positions.size(); ++i) {
    least = std::min(least, distance(i));
    greatest = std::max(greatest, distance(i));
  }
  order.resize(positions.size());
  const size_t words = static_cast<size_t>(greatest - least) / 64 + 1;
  if (words > positions.size()) {
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, distance);
    return;
  }
  // In a bitmap of the positions, a row's rank is the number of bits before its own.
  std::vector<uint64_t> bitmap(words);
  std::vector<uint32_t> bits_before(words);
  const auto bit_of = [&](size_t i) { return static_cast<uint32_t>(distance(i) - least); };
  for (size_t i = 0; i < positions.size(); ++i) {
    bitmap[bit_of(i) / 64] |= uint64_t{1} << (bit_of(i) % 64);
  }
  for (size_t word = 1; word < words; ++word) {
    bits_before[word] = bits_before[word - 1] + std::popcount(bitmap[word - 1]);
  }
  for (size_t i = 0; i < positions.size(); ++i) {
    const uint32_t bit = bit_of(i);
    const uint64_t earlier = bitmap[bit / 64] & ((uint64_t{1} << (bit % 64)) - 1);
    order[bits_before[bit / 64] + std::popcount(earlier)] = i;
  }
}

template <typename T>
void Gather(const uint64_t* words, std::span<const GroupId> rows, char* out) {
  for (const GroupId row : rows) {
    T element;
    if constexpr (std::is_floating_point_v<T>) {
      element = static_cast<T>(FromOrdered(static_cast<int64_t>(words[row])));
    } else {
      element = static_cast<T>(words[row]);
    }
    std::memcpy(out, &element, sizeof element);
    out += sizeof element;
  }
}

template <typename T>
void KeepOnly(std::span<const GroupId> rows, Buffer<T>& items) {
  if (items.size() == 0) return;
  for (size_t i = 0; i < rows.size(); ++i) items[i] = items[rows[i]];
  items.Truncate(rows.size());
}

bool StoreNumeric(const Numeric& numeric, Arena& arena, uint64_t& word) {
  uint64_t* const copy = arena.Allocate(kernels::kNumericWords);
  if (copy == nullptr) return false;
  std::memcpy(copy, &numeric, sizeof numeric);
  word = std::bit_cast<uint64_t>(copy);
  return true;
}

}  // namespace

// Copies runs to their places, for one thread.
class SelectedRows::RunReader {
 public:
  RunReader(SelectedRows& selected, const RowRuns& rows) : selected_(selected), rows_(rows) {}

  // It uses the arena, and so can fail, only for unconstrained numerics.
  bool Copy(const RowRun& run, size_t first) {
    run_ = run;
    order_.clear();
    if (const int offset = rows_.layout->positions_offset; offset != kNoColumn && run.count > 1) {
      OrderByPosition({run.column<uint32_t>(offset), run.count}, order_);
    }
    for (size_t i = 0; i < selected_.values_.size(); ++i) {
      if (!CopyField(rows_.layout->fields[i], *selected_.values_[i], first)) return false;
    }
    return true;
  }

 private:
  template <typename From, typename To>
  void CopyColumn(int offset, To* to) const {
    const From* from = run_.column<From>(offset);
    if (order_.empty()) {
      std::copy_n(from, run_.count, to);
    } else {
      std::ranges::transform(order_, to, [from](uint32_t row) { return from[row]; });
    }
  }

  void Widen(const RowField& field, uint64_t* words) const {
    switch (field.bytes) {
      case sizeof(int8_t):
        return CopyColumn<int8_t>(field.offset, words);
      case sizeof(int16_t):
        return CopyColumn<int16_t>(field.offset, words);
      case sizeof(int32_t):
        return CopyColumn<int32_t>(field.offset, words);
      default:
        return CopyColumn<uint64_t>(field.offset, words);
    }
  }

  Numeric JoinParts(const RowField& field, size_t row) const {
    const uint64_t* first =
        run_.column<uint64_t>(field.offset) + (order_.empty() ? row : order_[row]);
    uint64_t parts[kernels::kNumericWords + 1];
    for (int part = 0; part <= field.parts; ++part) parts[part] = first[part * run_.capacity];
    return FromParts(parts, field.parts * kernels::kPartBits, parts[field.parts]);
  }

  bool CopyField(const RowField& field, Values& values, size_t first) const {
    const size_t count = run_.count;
    uint64_t* const words = values.words.data() + first;
    uint64_t* const high_words = values.type.is_wide() ? values.high_words.data() + first : nullptr;
    uint8_t* const nulls = field.nulls_offset != kNoColumn ? values.nulls.data() + first : nullptr;
    if (nulls != nullptr) CopyColumn<uint8_t>(field.nulls_offset, nulls);

    if (field.parts == 0) Widen(field, words);
    for (size_t row = 0; field.parts > 0 && row < count; ++row) {
      if (high_words != nullptr) {
        const Numeric numeric = JoinParts(field, row);
        words[row] = numeric.mantissa[0];
        high_words[row] = numeric.mantissa[1];
      } else if (!StoreNumeric(JoinParts(field, row), *selected_.arena_, words[row])) {
        return false;
      }
    }
    if (field.parts == 0 && high_words != nullptr) {
      for (size_t row = 0; row < count; ++row)
        high_words[row] = static_cast<int64_t>(words[row]) >> 63;
    }
    if (values.type.is_text()) {
      const auto& texts = rows_.texts[field.domain].list;
      for (size_t row = 0; row < count; ++row) {
        if (nulls == nullptr || nulls[row] == 0) words[row] = ReferenceTo(&texts[words[row]]);
      }
    }
    for (size_t row = 0; nulls != nullptr && row < count; ++row)
      words[row] &= nulls[row] - uint64_t{1};
    return true;
  }

  SelectedRows& selected_;
  const RowRuns& rows_;
  RowRun run_;
  std::vector<uint32_t> order_;  // empty if the run is in order
};

void SelectedRows::Clear() {
  values_.clear();
  arena_->Clear();
  size_ = 0;
}

bool SelectedRows::MakeRoom(const RowLayout& layout, size_t count) {
  if (size_ + count > HashIndex::kMaxItems) return budget_.Refuse(MemoryBudget::Refuser::kLimit);
  for (size_t i = 0; i < values_.size(); ++i) {
    Values& values = *values_[i];
    const bool has_nulls = layout.fields[i].nulls_offset != kNoColumn || values.nulls.size() > 0;
    if (!values.words.Extend(count) || (has_nulls && !values.nulls.Resize(size_ + count)) ||
        (values.type.is_wide() && !values.high_words.Extend(count))) {
      return false;
    }
  }
  return true;
}

bool SelectedRows::Add(const Plan& plan, const RowRuns& rows) {
  while (values_.size() < plan.aggregates.size()) {
    values_.push_back(std::make_unique<Values>(plan.aggregates[values_.size()].type, budget_));
  }
  std::vector<size_t> starts = {size_};
  for (const RowRun& run : rows.runs) starts.push_back(starts.back() + run.count);
  const size_t count = starts.back() - size_;
  if (count == 0) return true;
  if (!MakeRoom(*rows.layout, count)) return false;

  const bool uses_arena =
      std::ranges::any_of(plan.aggregates, &DataType::is_unconstrained, &Aggregate::type);
  const size_t threads =
      std::clamp<size_t>(count * values_.size() / kMinValuesPerThread, 1,
                         uses_arena ? 1 : std::min(MaxThreadsPerCall(), rows.runs.size()));
  bool had_memory = true;
  RunInParallel(threads, [&](size_t thread) {
    RunReader reader(*this, rows);
    const size_t end = rows.runs.size() * (thread + 1) / threads;
    for (size_t run = rows.runs.size() * thread / threads; run < end && had_memory; ++run) {
      if (!reader.Copy(rows.runs[run], starts[run])) had_memory = false;
    }
  });
  for (size_t i = 0; i < values_.size() && had_memory; ++i) {
    Values& values = *values_[i];
    if (!values.type.is_text() || rows.texts_stay) continue;
    if (rows.texts[rows.layout->fields[i].domain].are_stored) continue;
    for (uint64_t& word : values.words.span().subspan(size_)) {
      if (word != 0 && !StoreText(TextAt(word), *arena_, word)) return false;
    }
  }
  size_ += count;
  return had_memory;
}

bool SelectedRows::Retain(std::span<const GroupId> rows) {
  const std::unique_ptr<Arena> old_arena = std::exchange(arena_, std::make_unique<Arena>(budget_));
  size_ = rows.size();
  for (const std::unique_ptr<Values>& values : values_) {
    KeepOnly(rows, values->words);
    KeepOnly(rows, values->high_words);
    KeepOnly(rows, values->nulls);
    if (!MoveToArena(*values)) return false;
  }
  return true;
}

bool SelectedRows::MoveToArena(Values& values) {
  if (!values.type.is_text() && !values.type.is_unconstrained()) return true;
  for (uint64_t& word : values.words.span()) {
    if (word == 0 || IsReference(word)) continue;
    const uint64_t old = std::exchange(word, 0);
    if (!(values.type.is_text()
              ? StoreText(TextAt(old), *arena_, word)
              : StoreNumeric(*std::bit_cast<const Numeric*>(old), *arena_, word))) {
      return false;
    }
  }
  return true;
}

void SelectedRows::Read(size_t value, std::span<const GroupId> rows, Cell* cells) const {
  const Values& values = *values_[value];
  const uint64_t* const words = values.words.data();
  const uint8_t* const nulls = values.nulls.size() > 0 ? values.nulls.data() : nullptr;
  const auto fill = [&](auto cell_of) {
    for (const GroupId row : rows) {
      cells++->Set(nulls != nullptr && nulls[row] != 0 ? Cell::Null() : cell_of(row));
    }
  };
  if (values.type.is_text()) {
    fill([words](GroupId row) { return Cell::Text(TextAt(words[row])); });
  } else if (values.type.is_unconstrained()) {
    fill([words](GroupId row) {
      return Cell::Unconstrained(*std::bit_cast<const Numeric*>(words[row]));
    });
  } else if (values.type.is_wide()) {
    fill([words, high_words = values.high_words.data()](GroupId row) {
      return Cell::Number(static_cast<Int128>(UInt128{high_words[row]} << 64 | words[row]));
    });
  } else {
    fill([words](GroupId row) { return Cell::Number(static_cast<int64_t>(words[row])); });
  }
}

void SelectedRows::AppendTo(Column& column, size_t value, std::span<const GroupId> rows) const {
  const Values& values = *values_[value];
  const size_t first = column.rows;
  char* const out = column.Extend(rows.size());
  const int bytes = ValueBytes(column.type);
  if (column.type.is_float()) {
    (bytes == sizeof(float) ? Gather<float> : Gather<double>)(values.words.data(), rows, out);
  } else {
    (bytes == sizeof(int16_t)   ? Gather<int16_t>
     : bytes == sizeof(int32_t) ? Gather<int32_t>
                                : Gather<int64_t>)(values.words.data(), rows, out);
  }
  if (values.nulls.size() == 0) return;
  const uint8_t* const nulls = values.nulls.data();
  MarkNulls(
      first, [nulls, rows](size_t i) { return nulls[rows[i]] != 0; }, column);
}

}  // namespace gpuagg::engine::result
