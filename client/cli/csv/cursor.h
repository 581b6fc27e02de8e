#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "client/cli/base/ascii.h"

namespace gpuagg::cli {

// Consumes tokens from the front of a value's text.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }
  bool AtEnd() const { return rest_.empty(); }
  char Peek() const { return AtEnd() ? '\0' : rest_[0]; }

  bool Skip(char character) {
    if (!rest_.starts_with(character)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // Ignores case.
  bool SkipWord(std::string_view word) {
    if (!EqualsIgnoringCase(rest_.substr(0, word.size()), word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  // Consumes a sign, and returns -1, 1, or 0 if there is none.
  int Sign() {
    if (Skip('+')) return 1;
    return Skip('-') || SkipWord("−") ? -1 : 0;
  }

  std::string_view Digits() { return Take(IsDigit, rest_.size()); }
  std::string_view Letters() { return Take(IsLetter, rest_.size()); }

  // Returns how many digits it took.
  size_t Number(size_t most_digits, int64_t& number) {
    const std::string_view digits = Take(IsDigit, most_digits);
    number = 0;
    for (const char digit : digits) number = number * 10 + (digit - '0');
    return digits.size();
  }

 private:
  std::string_view Take(bool (&is_wanted)(char), size_t most) {
    size_t count = 0;
    while (count < std::min(most, rest_.size()) && is_wanted(rest_[count])) ++count;
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace gpuagg::cli
