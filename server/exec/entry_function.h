#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/compiler/inputs.h"
#include "server/data/dictionary.h"
#include "server/data/value.h"

namespace gpuagg::engine {

// The threads for evaluating so many of a dictionary's entries. A lone call gets every core.
size_t ThreadsForEntries(size_t count);

// Evaluates an input that reads one text column, for one entry of its dictionary after another.
// Each thread needs its own.
class EntryFunction {
 public:
  // Both must outlive it.
  EntryFunction(const Input& input, std::span<const Value> parameters,
                std::span<const Dictionary* const> key_texts);

  absl::StatusOr<Value> Of(absl::string_view entry);
  absl::StatusOr<Value> OfNull();

  // For the commonest functions, which cost less than copying the entry into a Value would: a LIKE
  // without _ or escapes, and length(). They cannot fail, though the request may be interrupted.
  bool is_direct() const { return is_direct_; }
  int32_t Directly(absl::string_view entry) const;

 private:
  const Input& input_;
  const std::span<const Value> parameters_;
  const std::span<const Dictionary* const> key_texts_;
  std::vector<Value> columns_;
  bool is_direct_ = false;
  bool negates_ = false;
  const Expr* call_ = &input_.expr;  // without a NOT around it
  absl::string_view pattern_;
};

}  // namespace gpuagg::engine
