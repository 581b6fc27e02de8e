#include "server/storage/text_dictionary.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <utility>
#include <vector>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "server/base/integers.h"
#include "server/base/status.h"

namespace gpuagg::engine::table {
namespace {

constexpr size_t kMaxEntries = size_t{1} << 30;
constexpr size_t kLeastEntries = 16;
constexpr size_t kLeastBlockBytes = 256;

struct alignas(uint64_t) Slot {
  uint32_t hash = 0;
  uint32_t code = std::numeric_limits<uint32_t>::max();
};

uint32_t HashOf(absl::string_view text) { return static_cast<uint32_t>(absl::HashOf(text)); }

}  // namespace

// Linear probing, at most half full. A slot is written once, so a reader that takes any code past
// its own entries for an empty slot sees the table as it was when it made its copy.
struct TextDictionary::Index {
  static constexpr size_t kBytesPerEntry = sizeof(absl::string_view) + 2 * sizeof(Slot);

  Index(Charge charge, size_t capacity)
      : charge(std::move(charge)), entries(capacity), slots(2 * capacity) {}

  size_t Wrap(size_t place) const { return place & (slots.size() - 1); }
  Slot At(size_t place) const { return slots[Wrap(place)].load(std::memory_order_relaxed); }

  void Insert(Slot slot) {
    size_t place = slot.hash;
    while (At(place).code != Slot().code) ++place;
    slots[Wrap(place)].store(slot, std::memory_order_relaxed);
  }

  Charge charge;
  std::vector<absl::string_view> entries;
  std::vector<std::atomic<Slot>> slots;
};

struct TextDictionary::TextBlock {
  ChargedBuffer bytes;
  std::shared_ptr<TextBlock> earlier;
};

std::optional<int32_t> TextDictionary::Find(absl::string_view text) const {
  if (entries_.empty()) return std::nullopt;
  const uint32_t hash = HashOf(text);
  for (size_t place = hash;; ++place) {
    const Slot slot = index_->At(place);
    if (slot.code >= entries_.size()) return std::nullopt;
    if (slot.hash == hash && entries_[slot.code] == text) return static_cast<int32_t>(slot.code);
  }
}

absl::StatusOr<int32_t> TextDictionary::Code(absl::string_view text) {
  if (const std::optional<int32_t> code = Find(text)) return *code;
  RETURN_IF_ERROR(Reserve(1, text.size()));
  return AddReserved(text);
}

absl::Status TextDictionary::Reserve(size_t count, size_t bytes) {
  const size_t needed = entries_.size() + count;
  if (needed > kMaxEntries) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a text column holds at most ", kMaxEntries, " distinct strings"));
  }
  if (needed > (index_ == nullptr ? 0 : index_->entries.size())) {
    RETURN_IF_ERROR(GrowIndex(std::bit_ceil(std::max(needed, kLeastEntries))));
  }
  if (bytes <= room_.size()) return absl::OkStatus();
  ChargedBuffer buffer(*memory_);
  RETURN_IF_ERROR(buffer.GrowTo(std::max({bytes, text_bytes_ / 8, kLeastBlockBytes})));
  room_ = {buffer.data(), buffer.size()};
  block_bytes_ += buffer.size();
  block_ = std::make_shared<TextBlock>(TextBlock{std::move(buffer), block_});
  return absl::OkStatus();
}

absl::Status TextDictionary::GrowIndex(size_t capacity) {
  Charge charge(*memory_);
  RETURN_IF_ERROR(charge.Add(capacity * Index::kBytesPerEntry));
  auto grown = std::make_shared<Index>(std::move(charge), capacity);
  std::ranges::copy(entries_, grown->entries.begin());
  for (size_t place = 0; index_ != nullptr && place < index_->slots.size(); ++place) {
    if (const Slot slot = index_->At(place); slot.code < entries_.size()) grown->Insert(slot);
  }
  entries_ = {grown->entries.data(), entries_.size()};
  index_ = std::move(grown);
  return absl::OkStatus();
}

int32_t TextDictionary::AddReserved(absl::string_view text) {
  const auto code = static_cast<uint32_t>(entries_.size());
  std::ranges::copy(text, room_.begin());
  index_->entries[code] = {room_.data(), text.size()};
  index_->Insert({HashOf(text), code});
  room_ = room_.subspan(text.size());
  entries_ = {index_->entries.data(), size_t{code} + 1};
  text_bytes_ += text.size();
  text_words_ += DivideUp(text.size(), sizeof(uint64_t));
  longest_ = std::max(longest_, text.size());
  return static_cast<int32_t>(code);
}

size_t TextDictionary::host_bytes() const {
  return block_bytes_ + (index_ == nullptr ? 0 : index_->charge.bytes());
}

}  // namespace gpuagg::engine::table
