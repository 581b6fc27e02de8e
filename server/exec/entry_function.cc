#include "server/exec/entry_function.h"

#include <algorithm>
#include <string>

#include "server/base/threads.h"
#include "server/compiler/pattern.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/text_search.h"

namespace gpuagg::engine {

size_t ThreadsForEntries(size_t count) {
  const size_t allowed = MaxThreadsPerCall();
  const bool is_alone = allowed >= std::min(CoreCount(), kMostThreadsPerCall);
  return std::clamp<size_t>(count / kMinItemsPerThread, 1, is_alone ? CoreCount() : allowed);
}

EntryFunction::EntryFunction(const Input& input, std::span<const Value> parameters,
                             std::span<const Dictionary* const> key_texts)
    : input_(input), parameters_(parameters), key_texts_(key_texts), columns_(input.column + 1) {
  negates_ = call_->op == Op::kNot;
  if (negates_) call_ = call_->args.data();
  is_direct_ = call_->op == Op::kLength && IsTextColumn(call_->args[0]);
  if (!IsMatch(*call_)) return;
  const auto text_of = [&](const Expr& given) {
    return std::get_if<std::string>(given.op == Op::kConstant ? &given.value
                                                              : &parameters[given.index]);
  };
  const std::string* pattern = text_of(call_->args[1]);
  const std::string* escape = text_of(call_->args[2]);
  is_direct_ = pattern != nullptr && escape != nullptr && IsPlainPattern(*pattern, *escape);
  if (is_direct_) pattern_ = *pattern;
}

int32_t EntryFunction::Directly(absl::string_view entry) const {
  if (call_->op == Op::kLength) return static_cast<int32_t>(CharacterCount(entry));
  return MatchesPlainPattern(entry, pattern_, call_->op == Op::kILike) != negates_ ? 1 : 0;
}

absl::StatusOr<Value> EntryFunction::Of(absl::string_view entry) {
  if (is_direct_) return Int128{Directly(entry)};
  Value& column = columns_[input_.column];
  if (IsNull(column)) column = std::string();
  std::get<std::string>(column).assign(entry.data(), entry.size());
  return Evaluate(input_.expr,
                  {.parameters = parameters_, .columns = columns_, .key_texts = key_texts_});
}

absl::StatusOr<Value> EntryFunction::OfNull() {
  columns_[input_.column] = {};
  return Evaluate(input_.expr,
                  {.parameters = parameters_, .columns = columns_, .key_texts = key_texts_});
}

}  // namespace gpuagg::engine
