#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/plan/expression.h"

// PostgreSQL's text functions for UTF-8 under the C collation. Results are views of `text`. Bytes
// that are not UTF-8 give some answer and do no harm.
namespace gpuagg::engine {

int64_t CharacterCount(absl::string_view text);

// Takes at most the product of the two lengths in steps. An empty `escape` means none.
absl::StatusOr<bool> MatchesLike(absl::string_view text, absl::string_view pattern,
                                 absl::string_view escape, bool ignore_case);

absl::string_view Trim(absl::string_view text, absl::string_view characters, TrimSide side);

// Counts characters from 1. `start` and `count` fit 32 bits.
absl::StatusOr<absl::string_view> Substring(absl::string_view text, int64_t start,
                                            std::optional<int64_t> count);

// Counts fields from 1, or from the end if `field` is negative.
absl::StatusOr<absl::string_view> SplitPart(absl::string_view text, absl::string_view delimiter,
                                            int64_t field);

}  // namespace gpuagg::engine
