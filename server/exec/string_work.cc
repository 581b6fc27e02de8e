#include "server/exec/string_work.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <optional>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "server/base/request_scope.h"
#include "server/compiler/pattern.h"
#include "server/compiler/string_reads.h"
#include "server/exec/row_values.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine {
namespace {

using Reads = std::span<const Expr* const>;

// The host's cores pass over a dictionary in order, and the table is cached. A CPU's kernel has the
// same cores, and misses the cache for each row. A GPU's is far quicker than either.
constexpr double kRowsWorthStringOnCpu = 0.25;
constexpr double kRowsWorthStringOnGpu = 32;
// Filters that pass a smaller share of the rows may rule out whole zones. A table before them would
// prevent that, since any of its cells may be an error.
constexpr double kLeastShareWorthTable = 1.0 / 32;
// With this many rows for each string, even sorting the dictionary costs little beside the scan,
// however few of the rows pass its filters.
constexpr uint64_t kRowsWorthAnyWorkOnString = 16384;
constexpr uint64_t kSampledRows = 256;

// In the unit of server/compiler/cost.h.
constexpr uint64_t kCostOfString = 32;
constexpr uint64_t kCostOfStringWord = 3;

const SourceColumn& SourceOf(const Expr& column, const Query& query) {
  return query.source.columns[query.plan().columns[column.index]];
}

// The columns that the reads read, some of them more than once.
absl::InlinedVector<const SourceColumn*, 4> ColumnsOf(Reads reads, const Query& query) {
  absl::InlinedVector<const SourceColumn*, 4> columns;
  for (const Expr* read : reads) {
    for (const Expr& arg : read->args.empty() ? std::span(read, 1) : std::span(read->args)) {
      if (IsTextColumn(arg)) columns.push_back(&SourceOf(arg, query));
    }
  }
  return columns;
}

uint64_t StringsOf(Reads reads, const Query& query) {
  uint64_t strings = 0;
  for (const SourceColumn* column : ColumnsOf(reads, query)) {
    strings += column->dictionary->entries().size();
  }
  return strings;
}

// The text of a constant or a parameter, or nullopt for NULL.
std::optional<absl::string_view> TextOf(const Expr& given, const Query& query, size_t call) {
  if (given.op == Op::kConstant) {
    const auto* text = std::get_if<std::string>(&given.value);
    return text == nullptr ? std::nullopt : std::optional<absl::string_view>(*text);
  }
  const ColumnView& column = query.parameters[given.index];
  if (column.IsNull(call)) return std::nullopt;
  return column.strings[TextIndex(column, call)];
}

struct CallPattern {
  bool is_null = true;
  std::optional<Pattern> pattern;  // nullopt if no kernel can run it
};

CallPattern PatternOf(const Expr& match, const Query& query, size_t call) {
  const std::optional<absl::string_view> text = TextOf(match.args[1], query, call);
  const std::optional<absl::string_view> escape = TextOf(match.args[2], query, call);
  if (!text || !escape) return {};
  return {.is_null = false, .pattern = Pattern::Compile(*text, *escape, match.op == Op::kILike)};
}

// The cost of one read for one call, or nullopt if no kernel can do it.
std::optional<uint64_t> CostOf(const Expr& read, const Query& query, size_t call) {
  if (IsMatch(read)) {
    const auto [is_null, pattern] = PatternOf(read, query, call);
    if (!is_null && !pattern) return std::nullopt;
    return is_null ? 0 : pattern->Cost(SourceOf(read.args[0], query).strings.longest);
  }
  const Expr* const self = &read;
  uint64_t bytes = ColumnsOf({&self, 1}, query)[0]->strings.longest;
  if (const auto given = std::ranges::find_if(read.args, IsGiven); given != read.args.end()) {
    bytes = TextOf(*given, query, call).value_or("").size();
    if (bytes > kernels::kMaxComparedBytes) return std::nullopt;
  }
  return kCostOfString + kCostOfStringWord * bytes / sizeof(uint64_t);
}

// The cost of the costliest of the reads, for any call.
std::optional<uint64_t> CostOfAll(Reads reads, const Query& query) {
  uint64_t most = 0;
  for (const Expr* read : reads) {
    for (size_t call = 0; call < (UsesParameters(*read) ? query.call_count : 1); ++call) {
      const std::optional<uint64_t> cost = CostOf(*read, query, call);
      if (!cost || !RequestScope::Spend(1)) return std::nullopt;
      most = std::max(most, *cost);
    }
  }
  return most;
}

bool CanRead(Reads reads, const Query& query) {
  return std::ranges::all_of(ColumnsOf(reads, query), [&](const SourceColumn* column) {
    return query.common_pool != kNoPool && column->strings.pool == query.common_pool &&
           column->strings.table.first_word < kernels::kMaxStringTableWord;
  });
}

// The part of the first call's rows that passes the filters which read no string, by a sample.
double ShareThatReachesFunctions(const Query& query) {
  const Stage& scan = query.plan().first_stage();
  const StringCosts& costs = query.prepared->scans[0].inputs.string_costs;
  std::vector<const Expr*> filters;
  std::vector<Expr> columns;
  for (const Expr& filter : scan.filters) {
    if (costs.IsReadIn(filter)) continue;
    filters.push_back(&filter);
    std::ranges::move(ColumnsIn(filter), std::back_inserter(columns));
  }
  const RowRange rows = query.RangeOf(0);
  if (filters.empty() || rows.count == 0) return 1;
  std::vector<Value> parameters;
  query.ReadParameters(0, parameters);
  std::vector<Value> values(query.plan().columns.size());
  const auto passes = [&](const Expr* filter) {
    return Evaluate(*filter, {.parameters = parameters, .columns = values}).value_or(Value()) ==
           Value(Int128{1});
  };
  const RowReader reader(query, 0);
  uint64_t passed = 0;
  for (uint64_t i = 0; i < kSampledRows; ++i) {
    // Steps of the golden ratio keep out of step with any period in the rows.
    const uint64_t row = rows.first + kernels::multiply_high(i * 0x9e3779b97f4a7c15, rows.count);
    const SourceChunk& chunk = ChunkOf(query.source.chunks, row);
    const absl::Status read =
        reader.Read(columns, chunk, static_cast<uint32_t>(row - chunk.first_row), values);
    passed += read.ok() && std::ranges::all_of(filters, passes) ? 1 : 0;
  }
  return static_cast<double>(passed) / kSampledRows;
}

bool FunctionsAreWorthTables(const Query& query, const StringForms& forms, uint64_t rows) {
  const uint64_t strings = StringsOf(forms.functions(), query);
  if (rows >= strings * kRowsWorthAnyWorkOnString) return true;
  // A selection under LIMIT soon stops, or drops most rows by its cutoff.
  if (query.plan().selects_rows() && query.plan().last_stage().limit) return false;
  const double wanted =
      static_cast<double>(strings) * RowsWorthString(query) / static_cast<double>(rows);
  return wanted <= 1 && std::max(wanted, kLeastShareWorthTable) <= ShareThatReachesFunctions(query);
}

}  // namespace

double RowsWorthString(const Query& query) {
  return query.runs_on_cpu ? kRowsWorthStringOnCpu : kRowsWorthStringOnGpu;
}

void FindCommonPool(const DeviceSet& devices, Query& query) {
  query.common_pool = kNoPool;
  if (query.table == nullptr) return;
  // Any device may be given the rows, if the others fail.
  const int pool = devices.all()[0].info.pool.number;
  const auto has_pool = [pool](const DeviceState& device) {
    return device.info.pool.number == pool;
  };
  query.common_pool = std::ranges::all_of(devices.all(), has_pool) ? pool : kNoPool;
  query.runs_on_cpu = absl::string_view(devices.all()[0].info.kind) == "cpu";
}

void ChooseStringForm(const DeviceSet& devices, Query& query) {
  if (query.table == nullptr) return;
  FindCommonPool(devices, query);
  const StringForms* forms = query.prepared->string_forms.get();
  if (forms == nullptr || !CanRead(forms->orders(), query)) return;
  const std::optional<uint64_t> order_cost = CostOfAll(forms->orders(), query);
  if (!order_cost) return;
  const std::optional<uint64_t> function_cost =
      CanRead(forms->functions(), query) ? CostOfAll(forms->functions(), query) : std::nullopt;
  const PreparedPlan* form =
      function_cost ? forms->ForAll(std::max(*function_cost, *order_cost)) : nullptr;
  if (form == nullptr) form = forms->ForOrders(*order_cost);
  if (form != nullptr) query.prepared = {std::move(query.prepared), form};  // the original owns it
}

const PreparedPlan& FormForRows(const Query& query, uint64_t rows) {
  const PreparedPlan& own = *query.prepared;
  if (own.original == nullptr || rows == 0) return own;
  const PreparedPlan& original = *own.original;
  const StringForms& forms = *original.string_forms;
  // Such a plan takes its rows a few at a time, so look-up tables would gain it nothing.
  if (original.max_step_rows < kMaxRowsPerTable) return own;
  const bool runs_functions = own.scans[0].inputs.string_costs.functions > 0;
  if (runs_functions && !FunctionsAreWorthTables(query, forms, rows)) return own;
  if (rows >= StringsOf(forms.orders(), query) * kRowsWorthAnyWorkOnString) return original;
  const std::optional<uint64_t> order_cost = CostOfAll(forms.orders(), query);
  const PreparedPlan* form = order_cost ? forms.ForOrders(*order_cost) : nullptr;
  return form != nullptr ? *form : own;
}

void WriteStringCells(const Constant& constant, const Query& query, size_t call,
                      std::span<kernels::Cell> cells) {
  const Expr& expr = constant.expr;
  if (constant.role == Constant::Role::kComparedText) {
    const std::optional<absl::string_view> text = TextOf(expr, query, call);
    cells[0] = {.value = std::ssize(text.value_or("")), .is_null = text ? 0U : 1U};
    const absl::string_view bytes = text.value_or("").substr(0, kernels::kMaxComparedBytes);
    for (size_t at = 0; at < bytes.size(); at += sizeof(int64_t)) {
      kernels::Cell& cell = cells[1 + at / sizeof(int64_t)] = {};
      std::memcpy(&cell.value, &bytes[at], std::min(sizeof(int64_t), bytes.size() - at));
    }
    return;
  }
  const bool is_pattern = constant.role == Constant::Role::kPattern;
  const PooledStrings& strings = SourceOf(is_pattern ? expr.args[0] : expr, query).strings;
  cells[0] = {.value = static_cast<int64_t>(strings.table.first_word)};
  if (!is_pattern) return;
  const std::optional<Pattern> pattern = PatternOf(expr, query, call).pattern;
  cells[0].is_null = pattern ? 0 : 1;
  if (!pattern) return;
  std::ranges::transform(pattern->steps(), &cells[1], [](uint64_t step) {
    return kernels::Cell{.value = static_cast<int64_t>(step)};
  });
}

void ExplainStringWork(const Query& query, const ScanInputs& inputs,
                       std::vector<std::string>& lines) {
  const PreparedPlan* original = query.prepared->original;
  const StringForms* forms = (original != nullptr ? *original : *query.prepared).string_forms.get();
  if (forms == nullptr) return;
  const auto add = [&lines](const char* work, uint64_t cost) {
    lines.push_back(absl::StrCat(work, cost > 0 ? ": in the kernel, for each row that reaches it"
                                                : ": on the host, for each string"));
  };
  const auto is_match = [](const Expr* read) { return IsMatch(*read); };
  const StringCosts& costs = inputs.string_costs;
  if (std::ranges::any_of(forms->functions(), is_match)) add("LIKE", costs.functions);
  if (!std::ranges::all_of(forms->functions(), is_match)) add("Length", costs.functions);
  if (!forms->orders().empty()) add("Order of text", costs.order);
}

}  // namespace gpuagg::engine
