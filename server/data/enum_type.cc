#include "server/data/enum_type.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/base/utf8.h"

namespace gpuagg::engine {
namespace {

// Removes and returns the first of the packed strings.
absl::string_view TakeFirst(absl::string_view& packed) {
  const absl::string_view first = packed.substr(0, packed.find('\0'));
  packed.remove_prefix(std::min(first.size() + 1, packed.size()));
  return first;
}

// A status must fit gRPC's metadata.
std::string Short(absl::string_view text) { return Abridged(text, /*bytes=*/200); }

absl::Status NoSuchLabel(absl::string_view name, absl::string_view text) {
  return InvalidInput(sql_state::kInvalidTextRepresentation, "invalid input value for enum ",
                      Short(name), ": \"", Short(text), "\"");
}

}  // namespace

absl::StatusOr<std::shared_ptr<const EnumType>> EnumType::Make(
    absl::string_view name, std::span<const absl::string_view> labels) {
  std::shared_ptr<EnumType> type(new EnumType());
  std::vector<absl::string_view> strings = {name};
  strings.insert(strings.end(), labels.begin(), labels.end());
  for (const absl::string_view text : strings) {
    if (labels.size() > kMaxLabels || type->packed_.size() + text.size() >= kMaxBytes) {
      return absl::ResourceExhaustedError(absl::StrCat("an enum may have up to ", kMaxLabels,
                                                       " labels, of ", kMaxBytes, " bytes in all"));
    }
    if (absl::StrContains(text, '\0')) {
      return InvalidInput(sql_state::kCharacterNotInRepertoire,
                          "an enum's name or label has a NUL character");
    }
    type->packed_.append(text.data(), text.size()).push_back('\0');
  }
  absl::string_view rest = type->packed_;
  type->name_ = TakeFirst(rest);
  while (!rest.empty()) type->labels_.push_back(TakeFirst(rest));

  std::vector<int32_t>& ranks = type->ranks_by_label_;
  ranks.resize(labels.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  const auto label_of = [&](int32_t rank) { return labels[rank]; };
  std::ranges::sort(ranks, {}, label_of);
  if (const auto twice = std::ranges::adjacent_find(ranks, {}, label_of); twice != ranks.end()) {
    return InvalidInput(sql_state::kInvalidParameterValue, "enum label \"", Short(labels[*twice]),
                        "\" is given more than once");
  }
  return type;
}

size_t EnumType::bytes() const {
  return sizeof *this + packed_.size() + labels_.size() * (sizeof labels_[0] + sizeof(int32_t));
}

absl::StatusOr<int32_t> EnumType::RankOf(absl::string_view text) const {
  const auto found = std::ranges::lower_bound(ranks_by_label_, text, {},
                                              [this](int32_t rank) { return labels_[rank]; });
  if (found == ranks_by_label_.end() || labels_[*found] != text) return NoSuchLabel(name_, text);
  return *found;
}

bool IsSameEnum(const EnumType* a, const EnumType* b) {
  return a == b || (a != nullptr && b != nullptr && std::ranges::equal(a->labels(), b->labels()));
}

absl::StatusOr<int32_t> RankInPackedEnum(absl::string_view packed, absl::string_view text) {
  const absl::string_view name = TakeFirst(packed);
  for (int32_t rank = 0; !packed.empty(); ++rank) {
    if (TakeFirst(packed) == text) return rank;
  }
  return NoSuchLabel(name, text);
}

absl::string_view LabelInPackedEnum(absl::string_view packed, int64_t rank) {
  for (int64_t skipped = 0; skipped <= rank && !packed.empty(); ++skipped) TakeFirst(packed);
  return TakeFirst(packed);
}

}  // namespace gpuagg::engine
