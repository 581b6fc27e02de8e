#pragma once

#include <cstddef>
#include <string>

#include "absl/strings/string_view.h"

namespace gpuagg::engine {

inline bool ContinuesCharacter(char byte) { return (byte & 0xc0) == 0x80; }

// The longest start of the text that has whole characters, and at most that many bytes.
inline absl::string_view CutAtCharacter(absl::string_view text, size_t bytes) {
  while (bytes > 0 && bytes < text.size() && ContinuesCharacter(text[bytes])) --bytes;
  return text.substr(0, bytes);
}

// Like CutAtCharacter(), with "..." in place of anything that was cut.
inline std::string Abridged(absl::string_view text, size_t bytes) {
  return std::string(CutAtCharacter(text, bytes)) + (text.size() > bytes ? "..." : "");
}

}  // namespace gpuagg::engine
