#include "tests/server/sql/plan_text.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

// Each is in the order of its enum.
constexpr const char* kOps[] = {
    "",           "$",          "",      "row",     "k",         "a",
    "and",        "or",         "not",   "is_null", "case",      "coalesce",
    "=",          "<>",         "<",     "<=",      ">",         ">=",
    "distinct",   "in",         "+",     "-",       "*",         "/",
    "%",          "negate",     "abs",   "floor",   "ceil",      "round",
    "round_even", "sqrt",       "power", "",        "add_days",  "days_between",
    "add_months", "add_micros", "trunc", "extract", "like",      "ilike",
    "length",     "lower",      "upper", "trim",    "substring", "split_part"};
constexpr const char* kStates[] = {"count", "sum", "products", "min", "max", "and", "or", "xor"};
constexpr const char* kAggregates[] = {
    "count",       "sum",     "avg",       "state",      "var_pop", "var_samp", "stddev_pop",
    "stddev_samp", "squares", "covar_pop", "covar_samp", "sxy",     "slope",    "intercept",
    "r2",          "corr",    "distinct",  "cont",       "disc",    "mode"};
constexpr const char* kTypes[] = {"",       "bool", "int2", "int4",      "int8",        "float4",
                                  "float8", "",     "date", "timestamp", "timestamptz", "text",
                                  "numeric"};

std::string TypeText(DataType type) {
  return type.is_numeric() ? TypeName(type) : kTypes[static_cast<int>(type.id)];
}

class Writer {
 public:
  Writer(const Plan& plan, const Schema& schema) : plan_(plan), schema_(schema) {}

  std::string Write() {
    for (const Stage& scan : plan_.scans()) {
      if (&scan != plan_.stages.data()) parts_.emplace_back("scan");
      Section("where", scan.filters);
      Section("keys", scan.keys);
      Section("states", scan.states);
    }
    Section("aggregates", plan_.aggregates);
    Section("having", plan_.last_stage().filters);
    Section(plan_.last_stage().distinct ? "select distinct" : "select", plan_.outputs);
    Section("order", plan_.last_stage().order_by);
    if (plan_.last_stage().offset) parts_.push_back("offset " + Text(*plan_.last_stage().offset));
    if (plan_.last_stage().limit) parts_.push_back("limit " + Text(*plan_.last_stage().limit));
    return absl::StrJoin(parts_, " ");
  }

 private:
  template <typename Item>
  std::string Join(const std::vector<Item>& items, const char* separator) const {
    std::string text;
    for (const Item& item : items) {
      absl::StrAppend(&text, text.empty() ? "" : separator, Text(item));
    }
    return text;
  }

  template <typename Item>
  void Section(const char* name, const std::vector<Item>& items) {
    if (!items.empty()) parts_.push_back(absl::StrCat(name, " ", Join(items, "; ")));
  }

  std::string Text(const Expr& expr) const {
    const char* name = kOps[static_cast<int>(expr.op)];
    if (expr.op == Op::kConstant) {
      if (IsNull(expr.value)) return "null";
      const std::string value = FormatValue(expr.value, expr.type);
      if (expr.type.is_text()) return "'" + value + "'";
      const bool is_plain = expr.type.id == TypeId::kInt4 || expr.type.id == TypeId::kBool;
      return is_plain ? value : value + ":" + TypeText(expr.type);
    }
    if (expr.op == Op::kColumn) return schema_[plan_.columns[expr.index]].name;
    if (expr.op == Op::kRowPosition) return name;
    if (expr.op == Op::kCast) return Text(expr.args[0]) + "::" + TypeText(expr.type);
    if (expr.args.empty()) return absl::StrCat(name, expr.index + (expr.op == Op::kParameter));
    return absl::StrCat("(", name, expr.index == 0 ? "" : absl::StrCat("#", expr.index), " ",
                        Join(expr.args, " "), ")");
  }

  std::string Text(const State& state) const {
    return absl::StrCat(kStates[static_cast<int>(state.kind)], "(", Join(state.args, ","), ")",
                        state.filter ? " if " + Text(*state.filter) : "");
  }

  std::string Text(const Aggregate& aggregate) const {
    return absl::StrCat(kAggregates[static_cast<int>(aggregate.kind)], "(",
                        aggregate.states.empty()
                            ? absl::StrCat("scan ", plan_.stages[aggregate.stage].source)
                            : absl::StrJoin(aggregate.states, ","),
                        aggregate.fraction ? "," + Text(*aggregate.fraction) : "",
                        aggregate.descending ? ",desc)" : ")");
  }

  std::string Text(const Output& output) const { return Text(output.expr); }

  std::string Text(const SortKey& key) const {
    return Text(key.expr) + (key.descending ? " desc" : "") +
           (key.nulls_first ? " nulls first" : "");
  }

  const Plan& plan_;
  const Schema& schema_;
  std::vector<std::string> parts_;
};

}  // namespace

std::string PlanText(const Plan& plan, const Schema& schema) {
  return Writer(plan, schema).Write();
}

}  // namespace gpuagg::engine
