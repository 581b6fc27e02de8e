#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "server/base/status.h"
#include "server/base/utf8.h"

namespace gpuagg::engine {

// Quotes a user's text for a message. Long text is cut, since a status must fit gRPC's metadata.
inline std::string QuoteInput(absl::string_view text) {
  return absl::StrCat("\"", Abridged(text, /*bytes=*/200), "\"");
}

// For a date, a time or an interval, PostgreSQL's `state` is kInvalidDatetimeFormat.
inline absl::Status InputSyntaxError(
    absl::string_view type_name, absl::string_view text,
    absl::string_view state = sql_state::kInvalidTextRepresentation) {
  return InvalidInput(
      state, absl::StrCat("invalid input syntax for type ", type_name, ": ", QuoteInput(text)));
}

}  // namespace gpuagg::engine
