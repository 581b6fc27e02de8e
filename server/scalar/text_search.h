#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

// The loops over a text's bytes that run for every entry of a large dictionary.
namespace gpuagg::engine {

int64_t CharacterCount(absl::string_view text);

// Whether a LIKE pattern is *plain*: % is its only wildcard, and it escapes nothing.
bool IsPlainPattern(absl::string_view pattern, absl::string_view escape);

// The result means nothing if the RequestScope is interrupted meanwhile.
bool MatchesPlainPattern(absl::string_view text, absl::string_view pattern, bool ignores_case);

}  // namespace gpuagg::engine
