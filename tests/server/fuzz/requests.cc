// An input is a byte that picks the method, and then its messages with a separator between them.

#include <cstddef>
#include <cstdint>

#include "absl/strings/str_split.h"
#include "tests/server/fuzz/fuzzed_service.h"

namespace fuzz = gpuagg::engine::fuzz;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const absl::string_view messages(reinterpret_cast<const char*>(data) + 1, size - 1);
  fuzz::Call(static_cast<fuzz::Method>(data[0] % fuzz::kMethodCount),
             absl::StrSplit(messages, "<next>"));
  return 0;
}
