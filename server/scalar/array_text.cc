#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "server/scalar/input_error.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

// Reads up to the comma or brace after an element. Nullopt if it is malformed.
std::optional<Value> ConsumeElement(absl::string_view& text) {
  const bool is_quoted = absl::ConsumePrefix(&text, "\"");
  const absl::string_view stops = is_quoted ? "\"" : ",{}\"";
  std::string element;
  size_t kept = 0;  // the length without unquoted spaces at the end
  bool has_escape = false;
  while (!text.empty() && !absl::StrContains(stops, text[0])) {
    const bool is_escaped = text.size() > 1 && absl::ConsumePrefix(&text, "\\");
    element += text[0];
    if (is_quoted || is_escaped || !absl::ascii_isspace(text[0])) kept = element.size();
    has_escape |= is_escaped;
    text.remove_prefix(1);
  }
  element.resize(kept);
  if (is_quoted ? !absl::ConsumePrefix(&text, "\"") : element.empty()) return std::nullopt;
  text = absl::StripLeadingAsciiWhitespace(text);
  if (!is_quoted && !has_escape && absl::EqualsIgnoreCase(element, "null")) return Value();
  return Value(std::move(element));
}

}  // namespace

absl::StatusOr<std::vector<Value>> ParseArray(absl::string_view text, size_t max_elements) {
  const auto malformed = [text] {
    return InvalidInput(sql_state::kInvalidTextRepresentation,
                        "malformed array literal: " + QuoteInput(text));
  };
  text = absl::StripAsciiWhitespace(text);
  if (!absl::ConsumePrefix(&text, "{")) return malformed();
  std::vector<Value> elements;
  if (absl::StripLeadingAsciiWhitespace(text) == "}") return elements;
  do {
    text = absl::StripLeadingAsciiWhitespace(text);
    if (absl::StartsWith(text, "{")) {
      return absl::UnimplementedError("an array of more than one dimension is not supported");
    }
    if (elements.size() == max_elements) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the array is too long; the limit is ", max_elements, " elements"));
    }
    std::optional<Value> element = ConsumeElement(text);
    if (!element) return malformed();
    elements.push_back(*std::move(element));
  } while (absl::ConsumePrefix(&text, ","));
  if (text != "}") return malformed();
  return elements;
}

}  // namespace gpuagg::engine
