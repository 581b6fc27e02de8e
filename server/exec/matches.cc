#include "server/exec/matches.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "server/base/request_scope.h"
#include "server/compiler/pattern.h"

namespace gpuagg::engine {
namespace {

// A look-up costs a row less than a match does. With this many rows for each string, that pays for
// the host's work on the whole dictionary.
constexpr uint64_t kRowsPerStringOnCpu = 32;
constexpr uint64_t kRowsPerStringOnGpu = 4096;
// If filters may leave few rows, that work must be small beside merely reading them all.
constexpr uint64_t kRowsPerStringIfFiltered = 16384;

const SourceColumn& ColumnOf(const Expr& match, const Query& query) {
  return query.source.columns[query.plan().columns[match.args[0].index]];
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

}  // namespace

void ChooseHowToMatch(const DeviceSet& devices, Query& query) {
  const MatchPlans* plans = query.prepared->match_plans.get();
  if (plans == nullptr || query.table == nullptr) return;
  uint64_t cost = 0;
  uint64_t strings = 0;
  for (const Expr* match : plans->matches()) {
    const SourceColumn& column = ColumnOf(*match, query);
    // Any device may be given the rows, if the others fail.
    const auto reads_strings = [&](const DeviceState& device) {
      return device.info.pool.number == column.strings.pool;
    };
    if (column.strings.pool == kNoPool || !std::ranges::all_of(devices.all(), reads_strings))
      return;
    strings += column.dictionary->entries().size();
    const size_t calls = UsesParameters(*match) ? query.call_count : 1;
    for (size_t call = 0; call < calls; ++call) {
      const auto [is_null, pattern] = PatternOf(*match, query, call);
      if (!RequestScope::Spend(1) || (!is_null && !pattern)) return;
      if (pattern) cost = std::max(cost, pattern->Cost(column.strings.longest));
    }
  }
  const PreparedPlan* form = plans->For(cost);
  if (form == nullptr) return;
  // Such a plan takes its rows a few at a time, so look-up tables would gain it nothing.
  const bool has_short_steps = query.prepared->max_step_rows < kMaxRowsPerTable;
  const bool is_cpu = absl::string_view(devices.all()[0].info.kind) == "cpu";
  query.rows_worth_lookups = strings * (plans->has_other_filters() ? kRowsPerStringIfFiltered
                                        : is_cpu                   ? kRowsPerStringOnCpu
                                                                   : kRowsPerStringOnGpu);
  if (has_short_steps) query.rows_worth_lookups = std::numeric_limits<uint64_t>::max();
  query.prepared = {std::move(query.prepared), form};  // the original owns the form
}

void WritePatternCells(const Expr& match, const Query& query, size_t call,
                       std::span<kernels::Cell> cells) {
  const std::optional<Pattern> pattern = PatternOf(match, query, call).pattern;
  cells[0] = {.value = static_cast<int64_t>(ColumnOf(match, query).strings.table.first_word),
              .is_null = pattern ? 0U : 1U};
  if (!pattern) return;
  std::ranges::transform(pattern->steps(), &cells[1], [](uint64_t step) {
    return kernels::Cell{.value = static_cast<int64_t>(step)};
  });
}

}  // namespace gpuagg::engine
