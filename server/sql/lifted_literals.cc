#include "server/sql/lifted_literals.h"

#include <algorithm>
#include <array>
#include <bit>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "server/base/request_scope.h"
#include "server/scalar/evaluate.h"
#include "server/scalar/value_text.h"
#include "server/sql/bind/operators.h"

namespace gpuagg::engine::sql {
namespace {

using Fit = LiftRule::Fit;

constexpr size_t kShortestList = 4;
constexpr size_t kLongestDoubledList = 1024;
constexpr size_t kOffsetsBytes = 2 * sizeof(int32_t);
constexpr size_t kStepsPerMember = 16;

template <typename T>
void AppendRaw(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

size_t NodesOf(const Expr& expr) {
  size_t nodes = 1;
  for (const Expr& arg : expr.args) nodes += NodesOf(arg);
  return nodes;
}

void SetInputType(Expr& formula, int input, DataType type) {
  if (formula.op == Op::kParameter && formula.index == input) formula.type = type;
  for (Expr& arg : formula.args) SetInputType(arg, input, type);
}

// Restates a value as the rule asks. Returns false if the rule's type has no such value.
bool FitValue(const LiftRule& rule, DataType from, Value& value) {
  if (rule.fit == Fit::kNotNegative) return std::get<Int128>(value) >= 0;
  if (rule.fit == Fit::kAsItIs || from == rule.type) return true;
  if (rule.type.is_float()) return IsFloat4(std::get<double>(value));
  const std::optional<Floored> floor = FloorIn(rule.type, value, from);
  if (!floor || (!floor->is_exact && rule.fit == Fit::kExactly)) return false;
  const Int128 fitted = floor->value + (!floor->is_exact && rule.fit == Fit::kRoundedUp ? 1 : 0);
  value = fitted;
  return RangeOfType(rule.type).Contains({floor->value, fitted});
}

}  // namespace

size_t PaddedListSize(size_t members) {
  if (members <= kLongestDoubledList) return std::bit_ceil(std::max(members, kShortestList));
  const size_t step = std::bit_floor(members) / 2;
  return (members + step - 1) / step * step;
}

void LiftedLiterals::AppendVariant(std::span<const Literal> literals, std::string& key) const {
  for (size_t i = 0; i < literals.size(); ++i) {
    const Literal& literal = literals[i];
    if (is_pinned[i]) {
      AppendRaw(key, static_cast<uint32_t>(literal.text.size()));
      key.append(literal.text.data(), literal.text.size());
    } else if (literal.is_list() || literal.kind == Literal::Kind::kArray) {
      AppendRaw(key, static_cast<uint32_t>(PaddedListSize(literal.count)));
    }
  }
  for (const auto& [a, b] : twins) key.push_back(literals[a].text == literals[b].text ? '=' : '!');
}

size_t LiftedLiterals::bytes() const {
  size_t bytes = rules.capacity() * sizeof(LiftRule) + is_pinned.size() / 8 +
                 twins.capacity() * sizeof twins[0];
  for (const LiftRule& rule : rules) bytes += NodesOf(rule.formula) * sizeof(Expr);
  return bytes;
}

// Each method returns false where the text has to be planned as it stands.
class LiteralValues::Reader {
 public:
  Reader(std::span<const Literal> literals, TimeZone zone, LiteralValues& values)
      : literals_(literals), zone_(zone), values_(values) {}

  bool Apply(const LiftRule& rule) {
    if (rule.list_size > 0) return ApplyToList(rule);
    if (IsPlainText(rule)) return AddText(TextOf(rule.inputs[0]));
    if (!Compute(rule, [&](const LiftRule::Input& input) { return TextOf(input); })) return false;
    return FitValue(rule, type_, value_) && Add(rule.type, value_);
  }

 private:
  static bool IsPlainText(const LiftRule& rule) {
    return rule.type.is_text() && rule.formula.op == Op::kParameter;
  }

  absl::string_view TextOf(const LiftRule::Input& input) {
    const Literal& literal = literals_[input.literal];
    return literal.parameter == Literal::kInText ? Unquote(literal.text, unquoted_) : literal.text;
  }

  // Sets `type_` to the input's own.
  bool Parse(absl::string_view text, DataType type, Value& value) {
    type_ = type.is_numeric() ? NumericTypeOf(text).value_or(DataType{}) : type;
    if (type_.id != type.id) return false;
    absl::StatusOr<Value> parsed = ParseValue(text, type_, zone_);
    if (!parsed.ok()) return false;
    value = *std::move(parsed);
    return true;
  }

  // Sets `value_` and `type_` to the formula's.
  template <typename Text>
  bool Compute(const LiftRule& rule, const Text& text_of) {
    if (rule.formula.op == Op::kParameter) {
      return Parse(text_of(rule.inputs[0]), rule.inputs[0].type, value_);
    }
    absl::InlinedVector<Value, 2> inputs(rule.inputs.size());
    std::optional<Expr> retyped;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (!Parse(text_of(rule.inputs[i]), rule.inputs[i].type, inputs[i])) return false;
      if (type_ == rule.inputs[i].type) continue;
      if (!retyped) retyped = rule.formula;
      SetInputType(*retyped, i, type_);
    }
    absl::StatusOr<Value> value =
        Evaluate(retyped ? *retyped : rule.formula, {.parameters = {inputs.data(), inputs.size()}});
    if (!value.ok() || IsNull(*value)) return false;
    value_ = *std::move(value);
    type_ = rule.formula.type;
    return true;
  }

  bool ApplyToList(const LiftRule& rule) {
    const Literal& literal = literals_[rule.inputs[0].literal];
    if (!RequestScope::Spend(literal.count * kStepsPerMember)) return false;
    const size_t end = values_.size() + rule.list_size;
    const size_t first = values_.size();
    if (literal.is_list()) {
      for (absl::string_view rest = literal.text; !rest.empty();) {
        if (!AddMember(rule, Unquote(ConsumeMember(rest), unquoted_))) return false;
      }
    } else {
      const auto elements = ParseArray(TextOf(rule.inputs[0]), rule.list_size);
      if (!elements.ok()) return false;
      for (const Value& element : *elements) {
        if (IsNull(element) || !AddMember(rule, std::get<std::string>(element))) return false;
      }
    }
    if (values_.size() == first) return false;
    const Place last = values_.places_.back();
    values_.places_.resize(end, last);
    return true;
  }

  // A member that no value of the type equals is left out.
  bool AddMember(const LiftRule& rule, absl::string_view text) {
    if (IsPlainText(rule)) return AddText(text);
    if (!Compute(rule, [&](const LiftRule::Input&) { return text; })) return false;
    return !FitValue(rule, type_, value_) || Add(rule.type, value_);
  }

  bool Add(DataType type, const Value& value) {
    if (type.is_text()) return AddText(std::get<std::string>(value));
    std::string& bytes = values_.bytes_;
    const size_t first = bytes.size();
    if (type.id == TypeId::kFloat4) {
      AppendRaw(bytes, static_cast<float>(std::get<double>(value)));
    } else if (type.id == TypeId::kFloat8) {
      AppendRaw(bytes, std::get<double>(value));
    } else {  // little-endian
      bytes.append(reinterpret_cast<const char*>(&std::get<Int128>(value)),
                   std::max(ValueBytes(type), 1));
    }
    return AddPlace(type, first);
  }

  // A text's bytes follow its two offsets.
  bool AddText(absl::string_view text) {
    std::string& bytes = values_.bytes_;
    const size_t first = bytes.size();
    AppendRaw(bytes, std::array{int32_t{0}, static_cast<int32_t>(text.size())});
    bytes.append(text.data(), text.size());
    return AddPlace({TypeId::kText}, first);
  }

  bool AddPlace(DataType type, size_t first) {
    const size_t end = values_.bytes_.size();
    values_.places_.push_back(
        {type, static_cast<uint32_t>(first), static_cast<uint32_t>(end - first)});
    return end <= kMaxBytes;
  }

  // These bytes are not charged to the request while they are read, so they are kept few.
  static constexpr size_t kMaxBytes = size_t{1} << 20;

  const std::span<const Literal> literals_;
  const TimeZone zone_;
  LiteralValues& values_;
  std::string unquoted_;
  Value value_;
  DataType type_;
};

bool LiteralValues::Read(const LiftedLiterals& lifted, std::span<const Literal> literals) {
  Clear();
  Reader reader(literals, lifted.time_zone, *this);
  if (std::ranges::all_of(lifted.rules, [&](const LiftRule& rule) { return reader.Apply(rule); })) {
    return true;
  }
  *this = {};
  return false;
}

void LiteralValues::Clear() {
  bytes_.clear();
  places_.clear();
}

void LiteralValues::AppendColumns(std::string& storage, std::vector<ColumnView>& columns) const {
  storage = bytes_;
  for (const Place& place : places_) {
    const absl::string_view bytes(storage.data() + place.first, place.size);
    ColumnView& column = columns.emplace_back(ColumnView{.type = place.type, .rows = 1});
    if (place.type.is_text()) {
      column.strings = {bytes.substr(0, kOffsetsBytes), bytes.substr(kOffsetsBytes)};
    } else {
      column.values = bytes;
    }
  }
}

}  // namespace gpuagg::engine::sql
