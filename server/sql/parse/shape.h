#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// A text's *shape* is what is left of it without its literals and comments. Texts of one shape can
// share a plan. This lexer only proposes literals: the binder decides which are lifted, and lifts
// one only if the parse tree has that very constant at that place.

namespace gpuagg::engine::sql {

// A longer list stays in the plan.
inline constexpr size_t kMaxLiftedListSize = 16384;

// A number, a quoted string, or a list of either between the brackets of IN or ARRAY.
struct Literal {
  // The kind is part of the shape, since it decides the type. A list has its members' greatest.
  enum class Kind : uint8_t {
    kInt4,
    kInt8,
    kDecimal,
    kLongNumber,  // it has an exponent or very many digits, so it may be too wide for a numeric
    kString,
    kArray,  // a string that looks like an array with elements, none of them NULL
  };
  static constexpr int kInText = -1;

  // The value of a structural parameter counts as one more literal, which has no quotes.
  static Literal OfParameter(int index, absl::string_view value);

  bool is_list() const { return count > 1 && kind != Kind::kArray; }

  Kind kind = Kind::kString;
  absl::string_view text;  // as it is written
  uint32_t count = 1;      // of a list's members; for an array, at least that of its elements
  int parameter = kInText;
};

struct Shape {
  std::string key;
  std::vector<Literal> literals;  // in the order of the text, which they point into
};

// Overwrites `shape`, and reuses its memory. REQUIRES: the text has no NUL byte.
void FindShape(absl::string_view sql, Shape& shape);

// Removes the first member from the text of a list, and returns it as it is written.
absl::string_view ConsumeMember(absl::string_view& list);

// The characters that a literal stands for. The result points into `written` or `storage`.
absl::string_view Unquote(absl::string_view written, std::string& storage);

}  // namespace gpuagg::engine::sql
