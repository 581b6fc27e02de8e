#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace gpuagg::engine {

// Quotes a user's text for a message. Long text is cut, since a status must fit gRPC's metadata.
inline std::string QuoteInput(absl::string_view text) {
  size_t end = 200;
  if (text.size() <= end) return absl::StrCat("\"", text, "\"");
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  return absl::StrCat("\"", text.substr(0, end), "...\"");
}

inline absl::Status InputSyntaxError(absl::string_view type_name, absl::string_view text) {
  return absl::InvalidArgumentError(
      absl::StrCat("invalid input syntax for type ", type_name, ": ", QuoteInput(text)));
}

}  // namespace gpuagg::engine
