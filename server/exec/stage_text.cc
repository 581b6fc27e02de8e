#include <span>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "server/base/utf8.h"
#include "server/exec/explain.h"
#include "server/scalar/date_parts.h"
#include "server/scalar/functions.h"
#include "server/scalar/time_functions.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kMaxLineBytes = 1000;

// Each is in the order of its enum.
constexpr const char* kSinks[] = {"Aggregate", "Rows", "Top-N", "Sort", "Quantiles", "Modes"};
constexpr const char* kStates[] = {"count", "sum",     "sum_of_products", "min",
                                   "max",   "bit_and", "bit_or",          "bit_xor"};
constexpr const char* kAggregates[] = {
    "count", "sum", "avg", "", "var_pop", "var_samp", "stddev_pop", "stddev_samp", "regr_sxx",
    // Those of two arguments.
    "covar_pop", "covar_samp", "regr_sxy", "regr_slope", "regr_intercept", "regr_r2", "corr",
    // Those that a stage computes.
    "count", "percentile_cont", "percentile_disc", "mode"};

template <size_t kCount>
const char* NameIn(const char* const (&names)[kCount], auto value) {
  return static_cast<size_t>(value) < kCount ? names[static_cast<size_t>(value)] : "unnamed";
}

// Control characters are escaped, so that users' text cannot pass for another line.
std::string Escaped(absl::string_view text) { return absl::Utf8SafeCEscape(text); }

struct KeyAt {
  const Stage* scan;
  size_t index;
};

std::vector<KeyAt> KeysOf(const Stage& scan) {
  std::vector<KeyAt> keys(scan.keys.size());
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = {&scan, i};
  return keys;
}

// The grouping sets that the scans make, or else the others.
std::vector<GroupingSet> SetsOf(const Plan& plan, bool scanned) {
  std::vector<GroupingSet> sets = plan.grouping_sets;
  std::erase_if(sets, [&](const GroupingSet& set) {
    return (set.source == GroupingSet::kScanned) != scanned;
  });
  return sets;
}

// Builds one line. It stops descending into expressions once the line is too long to show.
class LineWriter {
 public:
  LineWriter(const Plan& plan, absl::string_view label) : plan_(plan) { Put("  ", label, ": "); }

  std::string Finish() const { return Abridged(line_, kMaxLineBytes); }

  template <typename Item>
  void PutAll(std::span<const Item> items, const char* separator = ", ") {
    for (size_t i = 0; i < items.size() && !is_full(); ++i) Put(i == 0 ? "" : separator, items[i]);
  }

 private:
  bool is_full() const { return line_.size() > kMaxLineBytes; }

  template <typename... Parts>
  void Put(const Parts&... parts) {
    (PutOne(parts), ...);
  }

  void PutOne(absl::string_view text) {
    absl::StrAppend(&line_, text.substr(0, kMaxLineBytes + 1));
  }
  void PutOne(const Output& output) { Put(output.expr); }

  void PutOne(const KeyAt& key) {
    const bool is_set_number =
        !plan_.grouping_sets.empty() && key.index == plan_.grouping_sets[0].keys.size();
    is_set_number ? Put("grouping set") : Put(key.scan->keys[key.index]);
  }

  void PutOne(const GroupingSet& set) {
    std::vector<KeyAt> keys = KeysOf(plan_.first_stage());
    std::erase_if(keys,
                  [&](KeyAt key) { return key.index >= set.keys.size() || !set.keys[key.index]; });
    Put("(");
    PutAll<KeyAt>(keys);
    Put(")");
  }

  void PutOne(const SortKey& key) {
    Put(key.expr, key.descending ? " DESC" : "");
    if (key.nulls_first != key.descending) Put(key.nulls_first ? " NULLS FIRST" : " NULLS LAST");
  }

  void PutOne(const State& state) {
    Put(NameIn(kStates, state.kind), "(", state.args.empty() ? "*" : "");
    PutAll<Expr>(state.args);
    Put(")");
    PutFilter(state);
  }

  void PutFilter(const State& state) {
    if (state.filter) Put(" FILTER (WHERE ", *state.filter, ")");
  }

  void PutOne(const Aggregate& aggregate) {
    const char* name = NameIn(kAggregates, aggregate.kind);
    if (aggregate.states.empty()) {
      const Stage& stage = plan_.stages[aggregate.stage];
      const std::span value =
          std::span(plan_.stages[stage.source].keys).subspan(plan_.first_stage().keys.size());
      if (stage.sink == Sink::kAggregate) {
        Put(name, value.size() > 1 ? "(DISTINCT (" : "(DISTINCT ");
        PutAll(value);
        return Put(value.size() > 1 ? "))" : ")");
      }
      Put(name, "(");
      if (aggregate.fraction) Put(*aggregate.fraction);
      return Put(") WITHIN GROUP (ORDER BY ", value[0], aggregate.descending ? " DESC)" : ")");
    }
    const auto state = [&](size_t i) -> const State& {
      return plan_.first_stage().states[aggregate.states[i]];
    };
    if (aggregate.kind == AggregateKind::kCount) return Put(state(0));
    if (plan_.selects_rows()) return Put(state(1).args[0]);
    if (aggregate.kind == AggregateKind::kState) return Put(state(1));
    Put(name, "(");
    if (aggregate.kind >= AggregateKind::kCovarPop) Put(state(2).args[0], ", ");
    Put(state(1).args[0], ")");
    PutFilter(state(1));
  }

  void PutConstant(const Expr& constant) {
    if (IsNull(constant.value)) return Put("NULL");
    const std::string text = FormatValue(constant.value, constant.type, plan_.time_zone);
    const DataType type = constant.type;
    if (type.is_exact_number() || type.is_float() || type.is_unconstrained() ||
        type.id == TypeId::kBool) {
      return Put(text);
    }
    const std::string escaped = Escaped(CutAtCharacter(text, kMaxLineBytes));
    Put(escaped.find('\\') == std::string::npos ? "'" : "E'", escaped, "'");
  }

  void PutCase(std::span<const Expr> args) {
    Put("CASE");
    for (; args.size() > 1; args = args.subspan(2)) Put(" WHEN ", args[0], " THEN ", args[1]);
    Put(" ELSE ", args[0], " END");
  }

  void PutOne(const Expr& expr) {
    if (is_full()) return;
    const std::span<const Expr> args = expr.args;
    switch (expr.op) {
      case Op::kConstant:
        return PutConstant(expr);
      case Op::kParameter:
        if (expr.index == plan_.clock_parameter) return Put("now()");
        return Put(absl::StrCat("$", expr.index + 1));
      case Op::kColumn:
        return Put(Escaped(plan_.column_names[expr.index]));
      case Op::kRowPosition:
        return Put("row position");
      case Op::kKey:
        return Put(KeyAt{&plan_.first_stage(), static_cast<size_t>(expr.index)});
      case Op::kAggregate:
        return Put(plan_.aggregates[expr.index]);
      case Op::kKeyCode:
        return Put(args[0]);
      case Op::kCast:
        return Put(args[0], "::", TypeName(expr.type));
      case Op::kCase:
        return PutCase(args);
      case Op::kArrayText:
        Put("ARRAY[");
        PutAll(args.subspan(1));
        return Put("]");
      case Op::kNot:
        return Put("(NOT ", args[0], ")");
      case Op::kNegate:
        return Put("(-", args[0], ")");
      case Op::kIsNull:
        return Put("(", args[0], " IS NULL)");
      case Op::kIn:
        Put("(", args[0], " IN (");
        PutAll(args.subspan(1));
        return Put("))");
      default:
        break;
    }
    if (const char* symbol = FunctionOf(expr.op).symbol) {
      // LIKE's third argument is its escape character.
      const bool is_like = expr.op == Op::kLike || expr.op == Op::kILike;
      Put("(");
      PutAll(is_like ? args.first(2) : args, absl::StrCat(" ", symbol, " ").c_str());
      return Put(")");
    }
    Put(DisplayName(expr.op, expr.index), "(");
    if (expr.op == Op::kDateTrunc || expr.op == Op::kExtract || expr.op == Op::kTruncateInZone) {
      Put("'", DatePartName(static_cast<DatePart>(OptionOfIndex(expr.index))), "', ");
    }
    PutAll(args);
    if (LooksUpShift(expr.op)) Put(", '", ZoneOf(expr).name(), "'");
    const bool has_places = expr.op == Op::kRound || (expr.op == Op::kTrunc && expr.index != 0);
    Put(has_places ? absl::StrCat(", ", expr.index, ")") : ")");
  }

  const Plan& plan_;
  std::string line_;
};

}  // namespace

std::vector<std::string> DescribeStage(const Plan& plan, size_t index, absl::string_view where) {
  const Stage& stage = plan.stages[index];
  const bool is_scan = stage.source == Stage::kInput;
  const bool is_last = index + 1 == plan.stages.size();
  std::vector lines = {
      absl::StrCat("Stage ", index + 1, ", ", where, ": ",
                   is_scan ? Escaped(plan.root.name) : absl::StrCat("stage ", stage.source + 1),
                   " -> ", NameIn(kSinks, stage.sink))};
  const auto add = [&]<typename Item>(const char* label, const std::vector<Item>& items,
                                      const char* separator = ", ") {
    if (items.empty()) return;
    LineWriter writer(plan, label);
    writer.PutAll<Item>(items, separator);
    lines.push_back(writer.Finish());
  };

  for (const Join& join : plan.joins) {
    if (!is_scan) break;
    const std::string label =
        absl::StrCat(join.is_inner ? "Join" : "Left join", " to ", Escaped(join.key.relation.name),
                     " (", Escaped(join.key.names), ")");
    add(label.c_str(), join.probes);
  }
  if (is_last) add("Rolls up", SetsOf(plan, /*scanned=*/false));
  add("Filter", stage.filters, " AND ");
  if (is_scan && plan.selects_rows()) {
    add("Columns", plan.aggregates);
  } else if (is_scan) {
    add("Keys", KeysOf(stage));
    add("Grouping sets", SetsOf(plan, /*scanned=*/true));
    add("States", stage.states);
  } else if (!is_last) {
    std::vector<Aggregate> computed = plan.aggregates;
    std::erase_if(computed, [&](const Aggregate& a) { return std::cmp_not_equal(a.stage, index); });
    add("Keys", KeysOf(plan.first_stage()));
    add("Computes", computed);
  } else {
    add(stage.distinct ? "Distinct output" : "Output", plan.outputs);
    add("Order", stage.order_by);
    if (stage.offset) add("Offset", std::vector{*stage.offset});
    if (stage.limit) add("Limit", std::vector{*stage.limit});
  }
  return lines;
}

}  // namespace gpuagg::engine
