#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// An enum is a list of *labels*, in their order. The engine holds a value as an int4, its label's
// *rank*, counted from 0. Only the binder and the code that reads and writes the wire see labels.

namespace gpuagg::engine {

// Immutable. Two enums are the same type if they have the same labels, whatever their names.
class EnumType : public std::enable_shared_from_this<EnumType> {
 public:
  // Every part of a result repeats the labels, and a cast searches them, so they are kept short.
  static constexpr size_t kMaxLabels = 4096;
  static constexpr size_t kMaxBytes = 64 * 1024;

  // Fails if a label repeats or has a NUL, or past those limits.
  static absl::StatusOr<std::shared_ptr<const EnumType>> Make(
      absl::string_view name, std::span<const absl::string_view> labels);

  EnumType(const EnumType&) = delete;
  EnumType& operator=(const EnumType&) = delete;

  absl::string_view name() const { return name_; }
  std::span<const absl::string_view> labels() const { return labels_; }
  // The name and then the labels, each followed by a NUL. A cast's Expr holds this.
  const std::string& packed() const { return packed_; }
  size_t bytes() const;

  // Fails with PostgreSQL's error if no label is this text.
  absl::StatusOr<int32_t> RankOf(absl::string_view text) const;

 private:
  EnumType() = default;

  std::string packed_;
  // These view `packed_`.
  absl::string_view name_;
  std::vector<absl::string_view> labels_;
  std::vector<int32_t> ranks_by_label_;
};

// Either may be null, for a type that is no enum.
bool IsSameEnum(const EnumType* a, const EnumType* b);

// These work on an EnumType::packed().
absl::StatusOr<int32_t> RankInPackedEnum(absl::string_view packed, absl::string_view text);
absl::string_view LabelInPackedEnum(absl::string_view packed, int64_t rank);

}  // namespace gpuagg::engine
