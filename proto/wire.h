#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

// Protobuf's wire format, for the messages that carry columns. Generated classes own their bytes
// and their nested messages, which costs a second copy and several allocations for each request.
namespace gpuagg::wire {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint64_t NumberTag(int field) { return static_cast<uint64_t>(field) << 3 | kVarint; }
constexpr uint64_t BytesTag(int field) { return static_cast<uint64_t>(field) << 3 | kDelimited; }

// Appends fields to a string.
class WireWriter {
 public:
  static constexpr size_t kLengthBytes = 5;  // of a field that Delimited() writes

  explicit WireWriter(std::string& out) : out_(out) {}

  std::string& out() { return out_; }

  [[gnu::always_inline]] void Varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) out_.push_back(static_cast<char>(value | 0x80));
    out_.push_back(static_cast<char>(value));
  }

  void Number(int field, uint64_t value) {
    if (value == 0) return;
    Varint(NumberTag(field));
    Varint(value);
  }

  void Bytes(int field, std::string_view bytes) {
    Varint(BytesTag(field));
    Varint(bytes.size());
    out_.append(bytes);
  }

  // Writes a field that holds whatever `write` appends.
  // Its length is filled in afterwards, as a padded varint.
  template <typename Write>
  void Delimited(int field, const Write& write) {
    static constexpr std::array<char, kLengthBytes> kPadding{};
    Varint(BytesTag(field));
    out_.append(kPadding.data(), kLengthBytes);
    const size_t start = out_.size();
    write();
    size_t length = out_.size() - start;
    char* const bytes = &out_[start - kLengthBytes];
    for (size_t i = 0; i < kLengthBytes - 1; ++i, length >>= 7) {
      bytes[i] = static_cast<char>(length | 0x80);
    }
    bytes[kLengthBytes - 1] = static_cast<char>(length);
  }

 private:
  std::string& out_;
};

// Steps through a message's fields. Malformed input ends it and clears `ok`, which the readers of
// nested messages share.
class WireReader {
 public:
  WireReader(std::string_view message, bool& ok) : rest_(message), ok_(ok) {}

  [[gnu::always_inline]] bool Next() {
    if (rest_.empty() || !ok_) return false;
    tag_ = Varint();
    if (tag_ > UINT32_MAX || field() == 0) ok_ = false;
    number_ = 0;
    bytes_ = {};
    if (type() == kVarint) {
      number_ = Varint();
    } else if (type() == kDelimited) {
      bytes_ = Take(Varint());
    } else if (type() == kFixed64 || type() == kFixed32) {
      fixed_ = Take(type() == kFixed64 ? 8 : 4);
    } else {
      ok_ = false;
    }
    return ok_;
  }

  uint64_t tag() const { return tag_; }
  int field() const { return static_cast<int>(tag_ >> 3); }
  uint64_t number() const { return number_; }
  std::string_view bytes() const { return bytes_; }
  WireReader message() const { return {bytes_, ok_}; }

  // Visits the elements that this field holds of a repeated integer, packed or not.
  template <typename Visit>
  void ForEachNumber(const Visit& visit) const {
    if (type() == kVarint) visit(number_);
    for (WireReader packed = message(); ok_ && !packed.rest_.empty();) visit(packed.Varint());
  }

  // The same for a repeated double.
  template <typename Visit>
  void ForEachDouble(const Visit& visit) const {
    const std::string_view all = type() == kFixed64 ? fixed_ : bytes_;
    if (all.size() % sizeof(double) != 0) ok_ = false;
    for (size_t offset = 0; ok_ && offset < all.size(); offset += sizeof(double)) {
      double value = 0;
      std::memcpy(&value, all.data() + offset, sizeof value);
      visit(value);
    }
  }

  void Fail() { ok_ = false; }

 private:
  WireType type() const { return static_cast<WireType>(tag_ & 7); }

  // Tags, and most lengths and numbers, are one byte.
  [[gnu::always_inline]] uint64_t Varint() {
    if (rest_.empty() || (rest_.front() & 0x80) != 0) return LongVarint();
    const auto value = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    return value;
  }

  uint64_t LongVarint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    ok_ = false;
    return 0;
  }

  std::string_view Take(uint64_t size) {
    if (size > rest_.size()) ok_ = false;
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
  bool& ok_;
  uint64_t tag_ = 0;
  uint64_t number_ = 0;
  std::string_view bytes_;
  std::string_view fixed_;  // of the last field of a fixed width
};

}  // namespace gpuagg::wire
