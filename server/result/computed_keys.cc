#include "server/result/computed_keys.h"

#include <optional>
#include <string>
#include <vector>

#include "server/result/cell.h"
#include "server/result/wide_values.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/row_function.h"

namespace gpuagg::engine::result {
namespace {

// Lists one leaf for each part that the formula reads.
void FindParts(const Expr& formula, std::vector<const Expr*>& leaves) {
  if (formula.op == Op::kKey) leaves[formula.index] = &formula;
  for (const Expr& arg : formula.args) FindParts(arg, leaves);
}

void ReadPart(const Entries& entries, const uint64_t* entry, const Expr& leaf, Value& value) {
  const KeyField& field = entries.layout->parts[leaf.index];
  if (field.null_bit >= 0 && KeyBits(entry, field.null_bit, 1) != 0) {
    value = {};
  } else if (field.is_in_parts) {
    const Numeric numeric = ReadKeyParts(entry, field);
    value = leaf.type.is_unconstrained() ? Value(numeric) : Value(LowWordsOf(numeric));
  } else {
    const int64_t word = *ReadKey(entry, field);
    const bool is_text = leaf.type.is_text();
    AssignCell(is_text ? Cell::Text(entries.texts[field.domain].list[word]) : Cell::Number(word),
               leaf.type, value);
  }
}

}  // namespace

bool ComputeKeys(const Entries& entries, std::span<const uint64_t* const> batch, size_t key,
                 TextPool& texts, KeyBatch& keys, absl::Status& error) {
  const EntryLayout& layout = *entries.layout;
  const Expr& formula = layout.formulas[layout.keys[key].formula];
  std::vector<const Expr*> leaves(layout.parts.size());
  FindParts(formula, leaves);
  std::erase(leaves, nullptr);
  std::vector<Value> parts(layout.parts.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    for (const Expr* leaf : leaves) ReadPart(entries, batch[i], *leaf, parts[leaf->index]);
    const absl::StatusOr<Value> value = Evaluate(formula, {.keys = parts});
    if (!value.ok()) {
      error = value.status();
      return false;
    }
    if (IsNull(*value)) {
      keys.SetNull(i, key);
    } else if (const auto* text = std::get_if<std::string>(&*value)) {
      if (!texts.Intern(*text, keys.value(i, key))) return false;
    } else {
      keys.value(i, key) = static_cast<uint64_t>(OrderedNumber(*value));
    }
  }
  return true;
}

}  // namespace gpuagg::engine::result
