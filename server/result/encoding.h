#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "absl/strings/string_view.h"
#include "server/plan/plan.h"
#include "server/result/cell.h"
#include "server/result/exact.h"

// The elements of partial states. An unsigned number is LEB128 of up to 128 bits, a signed one is
// zigzagged first, a word is 8 little-endian bytes, and a text is its length and then its bytes.
// partial_states.h says how values, states and blocks are made of them.

namespace gpuagg::engine::result {

static_assert(std::endian::native == std::endian::little);

inline constexpr size_t kMaxBlockGroups = 64;
inline constexpr uint64_t kMaxCount = INT64_MAX;

using SumLimbs = uint64_t[4 * kMaxSumExponent];

inline void PutUnsigned(UInt128 number, std::string& out) {
  for (; number >= 0x80; number >>= 7) out.push_back(static_cast<char>(number | 0x80));
  out.push_back(static_cast<char>(number));
}

inline void PutSigned(Int128 number, std::string& out) {
  PutUnsigned(static_cast<UInt128>(number) << 1 ^ static_cast<UInt128>(number >> 127), out);
}

inline void PutWord(uint64_t word, std::string& out) {
  out.append(reinterpret_cast<const char*>(&word), sizeof word);
}

inline void PutText(absl::string_view text, std::string& out) {
  PutUnsigned(text.size(), out);
  out.append(text.data(), text.size());
}

// REQUIRES: the cell has a value.
void PutValue(const Cell& cell, DataType type, std::string& out);
void PutWideSum(const Total& sum, const State& state, std::string& out);

// Whether a column of this type, which is not text, can give a device this value.
bool IsValueOf(DataType type, Int128 value);

// The greatest end_exponent() of a stored sum. It keeps finalising within a Workspace.
int MostLimbs(const State& state);

// Safe on any bytes. A read that fails, and every read after it, gives zero or no bytes.
class Decoder {
 public:
  explicit Decoder(absl::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool done() const { return rest_.empty(); }
  absl::string_view rest() const { return rest_; }

  // Returns `condition`, and fails unless it holds.
  bool Require(bool condition) {
    if (!condition) {
      ok_ = false;
      rest_ = {};
    }
    return condition;
  }

  uint64_t Unsigned(uint64_t max) {
    const UInt128 number = Varint();
    return Require(number <= max) ? static_cast<uint64_t>(number) : 0;
  }

  Int128 Signed() {
    const UInt128 zigzag = Varint();
    return static_cast<Int128>(zigzag >> 1 ^ -(zigzag & 1));
  }

  uint64_t Word() {
    uint64_t word = 0;
    const absl::string_view bytes = Bytes(sizeof word);
    if (ok_) std::memcpy(&word, bytes.data(), sizeof word);
    return word;
  }

  absl::string_view Text() { return Bytes(Unsigned(INT32_MAX)); }

  absl::string_view Bytes(size_t size) {
    if (!Require(size <= rest_.size())) return {};
    const absl::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  // Of up to 64 keys, from `first_key` on. The further key of a scan that counts values is never
  // NULL, so it has no bit. The `fields` of a row value have theirs.
  uint64_t NullBits(const Plan& plan, size_t first_key = 0, size_t fields = 0) {
    const size_t bits = plan.first_stage().keys.size() + fields - first_key;
    return Unsigned(bits < 64 ? (uint64_t{1} << bits) - 1 : UINT64_MAX);
  }

  // What these return may point into `storage` or `limbs`.
  Cell ReadValue(DataType type, Value& storage);
  Total WideSum(const State& state, SumLimbs& limbs);

 private:
  UInt128 Varint() {
    UInt128 number = 0;
    for (int shift = 0; Require(shift < 128 && !rest_.empty()); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      number |= UInt128{byte & 0x7fU} << shift;
      if (byte < 0x80) return number;
    }
    return 0;
  }

  absl::string_view rest_;
  bool ok_ = true;
};

}  // namespace gpuagg::engine::result
