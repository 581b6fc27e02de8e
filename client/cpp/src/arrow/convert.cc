#include "client/cpp/src/arrow/convert.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"

namespace gpuagg::internal {
namespace {

using Buffers = ColumnView::Buffers;
using Slots = absl::Span<const int64_t>;
using Storage = ArrowStorage;

constexpr int64_t kMaxTextBytes = std::numeric_limits<int32_t>::max();

template <typename Predicate>
void SetBits(Slots slots, std::string& bits, Predicate is_set) {
  bits.assign(BytesForBits(slots.size()), 0);
  for (size_t row = 0; row < slots.size(); ++row) {
    const int bit = slots[row] != kNullSlot && is_set(slots[row]) ? 1 : 0;
    bits[row / 8] = static_cast<char>(bits[row / 8] | bit << (row % 8));
  }
}

template <typename T>
void Store(T value, size_t row, std::string& values) {
  std::memcpy(&values[row * sizeof value], &value, sizeof value);
}

int64_t GreatestOfWidth(size_t width) {
  return std::numeric_limits<int64_t>::max() >> (64 - 8 * width);
}

// The greatest value of a type that is stored as an integer, but for infinity.
absl::int128 GreatestOf(Type type) {
  if (type.id == TypeId::kNumeric) return PowerOfTen(type.precision) - 1;
  const int64_t greatest = GreatestOfWidth(WidthOf(type));
  return type.id >= TypeId::kDate ? greatest - 1 : greatest;
}

absl::Status WouldLose(const ArrowFormat& format, size_t row, bool is_too_fine) {
  const TypeId id = format.type.id;
  const std::string type = TypeName(format.type);
  std::string problem = "is out of range for type " + type;
  if (is_too_fine && id >= TypeId::kDate) {
    problem = id == TypeId::kDate
                  ? "has a time of day, which a date would lose"
                  : "has nanoseconds, and " + std::string(id == TypeId::kInterval ? "an " : "a ") +
                        type + " holds microseconds";
  } else if (is_too_fine) {
    problem = "has more decimal places than " + type + " holds";
  } else if (format.type.precision == Type::kMaxPrecision && format.type.scale > 0) {
    problem += "; a numeric holds 38 digits, so give the column a type with a smaller scale";
  }
  return absl::OutOfRangeError(absl::StrCat("row ", row, " of a batch ", problem));
}

// Converts integers to the unit and width of the format's type. `load` gives a slot's integer, as a
// C++ type that can hold both the values and the format's divisor.
template <typename Loader>
absl::Status Rescale(Slots slots, size_t first_row, const ArrowFormat& format, Loader load,
                     std::string& values) {
  using Wide = decltype(load(0));
  const absl::int128 top = GreatestOf(format.type);
  const absl::int128 bottom = format.type.id == TypeId::kNumeric ? -top : -top - 1;
  const auto greatest = static_cast<Wide>(top / format.multiplier);
  const auto least = static_cast<Wide>(bottom / format.multiplier);
  const auto divisor = static_cast<Wide>(format.divisor);
  // If the multiplier does not fit 64 bits, only zero is in range, so its low bits will do.
  const auto multiplier = static_cast<uint64_t>(format.multiplier);
  const size_t width = WidthOf(format.type);
  const auto store = [&](uint64_t bits, size_t row) {
    if (width == 2) Store(static_cast<uint16_t>(bits), row, values);
    if (width == 4) Store(static_cast<uint32_t>(bits), row, values);
    if (width == 8) Store(bits, row, values);
  };
  const Wide infinity = format.has_infinities ? GreatestOfWidth(format.values.width) : 0;
  for (size_t row = 0; row < slots.size(); ++row) {
    if (slots[row] == kNullSlot) continue;
    Wide value = load(slots[row]);
    if (format.has_infinities && (value == infinity || value <= -infinity)) {
      store(value > 0 ? GreatestOfWidth(width) : ~GreatestOfWidth(width), row);
      continue;
    }
    if (divisor != 1) {
      if (value % divisor != 0) return WouldLose(format, first_row + row, /*is_too_fine=*/true);
      value /= divisor;
    }
    if (value < least || value > greatest) return WouldLose(format, first_row + row, false);
    if (width == sizeof(absl::int128)) {
      Store(value * format.multiplier, row, values);
    } else {
      store(static_cast<uint64_t>(value) * multiplier, row);
    }
  }
  return absl::OkStatus();
}

// Loads an integer of 128 or 256 bits. One that is too large gives Int128Max(), which is out of
// range for every type.
absl::int128 LoadWide(const void* buffer, size_t words, int64_t slot) {
  const auto high = Load<int64_t>(buffer, slot * words + 1);
  for (size_t i = 2; i < words; ++i) {
    if (Load<int64_t>(buffer, slot * words + i) != high >> 63) return absl::Int128Max();
  }
  return absl::MakeInt128(high, Load<uint64_t>(buffer, slot * words));
}

absl::Status ConvertIntegers(const void* buffer, Slots slots, size_t first_row,
                             const ArrowFormat& format, std::string& values) {
  const auto rescale = [&](auto load) { return Rescale(slots, first_row, format, load, values); };
  if (const size_t words = format.values.width / 8; words > 1) {
    return rescale([&](int64_t slot) { return LoadWide(buffer, words, slot); });
  }
  return WithIntegerType(format.values, [&]<typename Integer>(Integer) {
    if (std::is_same_v<Integer, uint64_t> || WidthOf(format.type) > sizeof(int64_t) ||
        format.divisor > std::numeric_limits<int64_t>::max()) {
      return rescale([&](int64_t slot) { return absl::int128(Load<Integer>(buffer, slot)); });
    }
    return rescale([&](int64_t slot) { return static_cast<int64_t>(Load<Integer>(buffer, slot)); });
  });
}

// A duration becomes whole days and a time, as a difference of timestamps does.
absl::Status ConvertIntervals(const void* buffer, Slots slots, size_t first_row,
                              const ArrowFormat& format, std::string& values) {
  constexpr int64_t kDay = 86'400'000'000;
  const bool is_duration = format.values.kind == Storage::kSigned;
  for (size_t row = 0; row < slots.size(); ++row) {
    if (slots[row] == kNullSlot) continue;
    // Arrow's own interval differs only in its unit.
    const Interval given = is_duration ? Interval{.microseconds = Load<int64_t>(buffer, slots[row])}
                                       : Load<Interval>(buffer, slots[row]);
    const absl::int128 time = given.microseconds * format.multiplier / format.divisor;
    if (given.microseconds % format.divisor != 0 || time != static_cast<int64_t>(time)) {
      return WouldLose(format, first_row + row, /*is_too_fine=*/format.divisor != 1);
    }
    const int64_t days = is_duration ? static_cast<int64_t>(time) / kDay : 0;
    Store(Interval{given.months, given.days + static_cast<int32_t>(days),
                   static_cast<int64_t>(time) - days * kDay},
          row, values);
  }
  return absl::OkStatus();
}

float FloatOfHalf(uint16_t bits) {
  const int exponent = bits >> 10 & 0x1f;
  const int fraction = bits & 0x3ff;
  float magnitude = std::ldexp(static_cast<float>(exponent == 0 ? fraction : fraction + 0x400),
                               std::max(exponent, 1) - 25);
  if (exponent == 0x1f) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 == 0 ? magnitude : -magnitude;
}

void ConvertFloats(const void* buffer, Slots slots, const ArrowFormat& format,
                   std::string& values) {
  const size_t width = format.values.width;
  for (size_t row = 0; row < slots.size(); ++row) {
    const int64_t slot = slots[row];
    if (slot == kNullSlot) continue;
    const double value = width == 8   ? Load<double>(buffer, slot)
                         : width == 4 ? Load<float>(buffer, slot)
                                      : FloatOfHalf(Load<uint16_t>(buffer, slot));
    if (format.type.id == TypeId::kFloat8) {
      Store(value, row, values);
    } else {
      Store(static_cast<float>(value), row, values);
    }
  }
}

int64_t OffsetAt(const ArrowArray& array, size_t width, int64_t slot) {
  return width == 4 ? Load<int32_t>(array.buffers[1], slot) : Load<int64_t>(array.buffers[1], slot);
}

// The text of the slots from `begin` to `end`. Returns nullopt if the offsets are invalid.
std::optional<std::string_view> TextBetween(const ArrowArray& array, size_t width, int64_t begin,
                                            int64_t end) {
  const int64_t from = OffsetAt(array, width, begin);
  const int64_t to = OffsetAt(array, width, end);
  if (from < 0 || to < from || to > OffsetAt(array, width, array.offset + array.length)) return {};
  if (from == to) return "";
  if (array.buffers[2] == nullptr) return {};
  return std::string_view(static_cast<const char*>(array.buffers[2]) + from, to - from);
}

std::optional<std::string_view> TextOfView(const ArrowArray& array, int64_t slot) {
  constexpr int32_t kMaxInlineBytes = 12;
  const char* view = static_cast<const char*>(array.buffers[1]) + slot * 16;
  const auto size = Load<int32_t>(view, 0);
  if (size < 0) return {};
  if (size <= kMaxInlineBytes) return std::string_view(view + sizeof size, size);
  // The buffers are the validity, the views, any number of texts, and the sizes of those.
  const auto buffer = Load<int32_t>(view, 2);
  const int64_t offset = Load<int32_t>(view, 3);
  if (buffer < 0 || buffer >= array.n_buffers - 3 || offset < 0 ||
      offset + size > Load<int64_t>(array.buffers[array.n_buffers - 1], buffer)) {
    return {};
  }
  return std::string_view(static_cast<const char*>(array.buffers[2 + buffer]) + offset, size);
}

absl::Status TooMuchText() {
  return absl::ResourceExhaustedError("the rows hold more than 2 GiB of text");
}

// Narrows the offsets of large strings that lie one after another, and leaves the text in place.
bool NarrowOffsets(const ArrowArray& array, int64_t begin, size_t count, Buffers& buffers,
                   std::vector<int32_t>& offsets) {
  const std::optional<std::string_view> text = TextBetween(array, 8, begin, begin + count);
  if (!text || text->size() > kMaxTextBytes) return false;
  const int64_t base = OffsetAt(array, 8, begin);
  offsets.resize(count + 1);
  for (size_t i = 0; i <= count; ++i) {
    const int64_t offset = OffsetAt(array, 8, begin + i);
    if (offset < base || offset - base > std::ssize(*text)) return false;
    offsets[i] = static_cast<int32_t>(offset - base);
  }
  buffers.offsets = offsets.data();
  buffers.text = *text;
  return true;
}

// Copies the rows' text. For a dictionary or runs, rows that share a slot share an entry, and
// entries that no row uses are not copied.
absl::Status CopyText(const ArrowArray& array, Slots slots, const ArrowFormat& format,
                      Buffers& buffers, ConvertedBuffers& converted) {
  const bool is_coded = !format.indirections.empty();
  absl::flat_hash_map<int64_t, int32_t> code_of_slot;
  converted.values.assign(is_coded ? slots.size() * sizeof(int32_t) : 0, 0);
  converted.offsets.assign(1, 0);
  converted.text.clear();
  for (size_t row = 0; row < slots.size(); ++row) {
    const int64_t slot = slots[row];
    if (is_coded) {
      if (slot == kNullSlot) continue;
      const auto [entry, is_new] = code_of_slot.try_emplace(slot, code_of_slot.size());
      Store(entry->second, row, converted.values);
      if (!is_new) continue;
    }
    if (slot != kNullSlot) {
      const std::optional<std::string_view> text =
          format.values.kind == Storage::kViews
              ? TextOfView(array, slot)
              : TextBetween(array, format.values.width, slot, slot + 1);
      if (!text) return MalformedArray("a string is outside its buffer");
      if (converted.text.size() + text->size() > kMaxTextBytes) return TooMuchText();
      converted.text += *text;
    }
    converted.offsets.push_back(static_cast<int32_t>(converted.text.size()));
  }
  buffers.offsets = converted.offsets.data();
  buffers.text = converted.text;
  if (is_coded) buffers.dictionary_size = std::ssize(code_of_slot);
  return absl::OkStatus();
}

// Whether every NULL row has no bytes. Such bytes need not be UTF-8, so they must not be sent.
bool NullsAreEmpty(const ArrowArray& array, size_t width, int64_t begin, size_t count) {
  const void* validity = ValidityOf(array);
  for (int64_t slot = begin; validity != nullptr && std::cmp_less(slot - begin, count); ++slot) {
    if (LoadBit(validity, slot)) continue;
    if (OffsetAt(array, width, slot) != OffsetAt(array, width, slot + 1)) return false;
  }
  return true;
}

bool ViewStrings(const ArrowArray& array, Buffers& buffers) {
  const int64_t size = OffsetAt(array, 4, array.offset + array.length);
  if (size < 0 || (size > 0 && array.buffers[2] == nullptr)) return false;
  buffers.text =
      size == 0 ? "" : std::string_view(static_cast<const char*>(array.buffers[2]), size);
  buffers.offsets = array.buffers[1];
  return true;
}

// Views a dictionary in place, if its layout allows. A viewed dictionary is sent whole, so this
// also returns false for one that has more entries than there are rows.
bool ViewDictionary(const ArrowRows& rows, const ArrowFormat& format, Buffers& buffers) {
  const ArrowIndirection& step = format.indirections[0];
  if (format.indirections.size() > 1 || step.is_run_ends || step.integers.width != 4 ||
      format.values.kind != Storage::kOffsets || format.values.width != 4) {
    return false;
  }
  const ArrowArray& dictionary = *rows.column.dictionary;
  if (dictionary.length == 0 || std::cmp_greater(dictionary.length, rows.count) ||
      ValidityOf(dictionary) != nullptr || !ViewStrings(dictionary, buffers)) {
    return false;
  }
  buffers.offsets = static_cast<const char*>(buffers.offsets) + dictionary.offset * 4;
  buffers.dictionary_size = dictionary.length;
  return true;
}

// Whether a slot holds DuckDB's -infinity, which is one above gpuagg's.
template <typename Integer>
bool HoldsNegatedInfinity(const void* buffer, int64_t begin, size_t count) {
  size_t found = 0;
  for (size_t i = 0; i < count; ++i) {
    found += Load<Integer>(buffer, begin + i) == -std::numeric_limits<Integer>::max() ? 1 : 0;
  }
  return found > 0;
}

// Views the rows without copying their values. Returns nullopt if their layout is not gpuagg's.
std::optional<Buffers> ViewInPlace(const ArrowRows& rows, const ArrowFormat& format,
                                   ConvertedBuffers& converted) {
  const Storage storage = format.values;
  const bool has_runs = !format.indirections.empty() && format.indirections[0].is_run_ends;
  if (ValidityOf(rows.batch) != nullptr || storage.kind == Storage::kNothing || has_runs) return {};
  const ArrowArray& array = rows.column;
  const int64_t begin = array.offset + static_cast<int64_t>(rows.first_in_column());
  Buffers buffers = {.values = array.buffers[1],
                     .validity = ValidityOf(array),
                     .first_row = static_cast<size_t>(begin)};
  bool suits = storage.kind == Storage::kBits;
  if (!format.indirections.empty()) {
    suits = ViewDictionary(rows, format, buffers);
  } else if (storage.kind == Storage::kOffsets) {
    if (!NullsAreEmpty(array, storage.width, begin, rows.count)) return {};
    if (storage.width == 4)
      return ViewStrings(array, buffers) ? std::optional(buffers) : std::nullopt;
    suits = NarrowOffsets(array, begin, rows.count, buffers, converted.offsets);
    if (buffers.validity != nullptr) {
      converted.validity.clear();
      AppendBits(buffers.validity, begin, rows.count, 0, converted.validity);
      buffers.validity = converted.validity.data();
    }
    buffers.first_row = 0;
  } else if (format.type.id == TypeId::kUuid) {
    suits = true;
  } else if (storage.kind == Storage::kSigned || storage.kind == Storage::kFloat) {
    // A numeric is always copied, which checks its values against its precision.
    suits = storage.width == WidthOf(format.type) && format.multiplier == 1 &&
            format.divisor == 1 && format.type.id != TypeId::kNumeric;
    if (suits && format.has_infinities) {
      suits =
          !(storage.width == 4 ? HoldsNegatedInfinity<int32_t>
                               : HoldsNegatedInfinity<int64_t>)(buffers.values, begin, rows.count);
    }
  }
  return suits ? std::optional(buffers) : std::nullopt;
}

}  // namespace

absl::StatusOr<Buffers> ConvertRows(const ArrowRows& rows, const ArrowFormat& format,
                                    std::vector<int64_t>& slots, ConvertedBuffers& converted) {
  // An empty array may have no buffers at all.
  if (rows.count == 0) return Buffers{};
  const absl::StatusOr<const ArrowArray*> checked = CheckArrays(rows, format);
  if (!checked.ok()) return checked.status();
  if (const std::optional<Buffers> view = ViewInPlace(rows, format, converted)) return *view;

  const ArrowArray& array = **checked;
  absl::Status status = FindSlots(rows, format, slots);
  if (!status.ok()) return status;
  Buffers buffers;
  if (std::ranges::find(slots, kNullSlot) != slots.end()) {
    SetBits(slots, converted.validity, [](int64_t) { return true; });
    buffers.validity = converted.validity.data();
  }
  converted.values.assign(slots.size() * WidthOf(format.type), 0);
  if (format.type.id == TypeId::kText) {
    status = CopyText(array, slots, format, buffers, converted);
  } else if (format.type.id == TypeId::kBool) {
    SetBits(slots, converted.values, [&](int64_t slot) { return LoadBit(array.buffers[1], slot); });
  } else if (format.values.kind == Storage::kFloat) {
    ConvertFloats(array.buffers[1], slots, format, converted.values);
  } else if (format.type.id == TypeId::kUuid) {
    for (size_t row = 0; row < slots.size(); ++row) {
      if (slots[row] == kNullSlot) continue;
      Store(Load<Uuid>(array.buffers[1], slots[row]), row, converted.values);
    }
  } else if (format.type.id == TypeId::kInterval && format.values.kind != Storage::kNothing) {
    status = ConvertIntervals(array.buffers[1], slots, rows.first, format, converted.values);
  } else if (format.values.kind != Storage::kNothing) {
    status = ConvertIntegers(array.buffers[1], slots, rows.first, format, converted.values);
  }
  if (!status.ok()) return status;
  buffers.values = converted.values.data();
  return buffers;
}

}  // namespace gpuagg::internal
