#pragma once

#include <algorithm>
#include <initializer_list>
#include <string_view>

// Inline, locale-free helpers for std::string_view, which Abseil's own do not take.
namespace gpuagg::cli {

inline bool IsDigit(char character) { return character >= '0' && character <= '9'; }
inline bool IsSpace(char character) {
  return character == ' ' || (character >= '\t' && character <= '\r');
}
inline char ToLower(char character) {
  return character >= 'A' && character <= 'Z' ? static_cast<char>(character + 32) : character;
}
inline bool IsLetter(char character) {
  return ToLower(character) >= 'a' && ToLower(character) <= 'z';
}

inline std::string_view Trim(std::string_view text) {
  while (!text.empty() && IsSpace(text.front())) text.remove_prefix(1);
  while (!text.empty() && IsSpace(text.back())) text.remove_suffix(1);
  return text;
}

inline bool EqualsIgnoringCase(std::string_view a, std::string_view b) {
  return std::ranges::equal(a, b, {}, ToLower, ToLower);
}

inline bool IsAnyOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) { return EqualsIgnoringCase(text, word); });
}

}  // namespace gpuagg::cli
