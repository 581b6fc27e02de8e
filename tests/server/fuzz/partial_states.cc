// An input is a byte that picks a query, and then the blocks of its partial states. They get the
// right header and checksum, or little would get past those.

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/result/accumulator.h"
#include "server/result/encoding.h"
#include "server/result/fingerprint.h"
#include "server/sql/planner.h"
#include "tests/server/fuzz/fuzzed_service.h"

namespace gpuagg::engine::fuzz {
namespace {

constexpr std::array kQueries = {
    "select count(*), sum(i), avg(x) from t",
    "select sum(f), stddev_samp(f) from t",
    "select var_pop(n), sum(n) from t",
    "select corr(f, r), regr_intercept(f, r) from t",
    "select regr_slope(x, n), regr_r2(x, n), covar_samp(x, n) from t",
    "select s, b, min(u), max(r), bit_and(h), bool_or(b) from t group by 1, 2 order by 3 limit 2",
    "select d::text, ts::text, n, min(tz)::text from t group by d, ts, n having count(*) > 1",
    "select r, count(distinct s), median(f), percentile_disc(0.3) within group (order by u desc) "
    "from t group by 1",
    "select distinct f, h from t",
    "select n / x, n * n * n, sum(n * n), avg(x / n), variance(n / 7)::text from t group by 1, 2",
    "select min(n / x)::text, max(n * n), percentile_disc(0.5) within group (order by x / n) from "
    "t",
};

std::vector<Plan> PlanAll() {
  std::vector<Plan> plans;
  plans.reserve(kQueries.size());
  for (const char* sql : kQueries) plans.push_back(PlanStatement({sql, TableSchema()}, {}).value());
  return plans;
}

std::string PartOf(const Plan& plan, absl::string_view blocks) {
  std::string part = "GAPS\x02";
  result::PutWord(result::Fingerprint(plan, {}), part);
  absl::StrAppend(&part, blocks);
  result::PutWord(result::Checksum(part), part);
  return part;
}

// Returns the answer's bytes.
absl::StatusOr<std::string> Merge(const Plan& plan, const std::vector<std::string>& parts,
                                  std::vector<std::string>& exported) {
  const Limits limits{.max_group_bytes = 64 * kMiB};
  Accumulator accumulator;
  accumulator.Reset(plan, {}, limits);
  for (const std::string& part : parts) RETURN_IF_ERROR(accumulator.MergePartialStates(part));
  RETURN_IF_ERROR(accumulator.ExportPartialStates(/*part_bytes=*/50, exported));
  std::vector<Column> columns(plan.outputs.size());
  for (size_t i = 0; i < columns.size(); ++i) columns[i].Reset(plan.outputs[i].expr.type);
  RETURN_IF_ERROR(accumulator.Finish(columns));
  std::string answer;
  for (const Column& column : columns) absl::StrAppend(&answer, column.values, column.offsets);
  return answer;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::vector<Plan> plans = PlanAll();
  if (size == 0) return 0;
  const Plan& plan = plans[data[0] % plans.size()];
  const absl::string_view blocks(reinterpret_cast<const char*>(data) + 1, size - 1);

  std::vector<std::string> exported;
  std::vector<std::string> unused;
  RequireBlameless(Merge(plan, {std::string(blocks)}, unused).status());
  const absl::StatusOr<std::string> answer = Merge(plan, {PartOf(plan, blocks)}, exported);
  RequireBlameless(answer.status());
  if (!answer.ok()) return 0;
  // Forged sums may add up to more than any rows could, which is refused when it is read back.
  const absl::StatusOr<std::string> again = Merge(plan, exported, unused);
  RequireBlameless(again.status());
  Require(!again.ok() || *again == *answer, "exported states give the same answer");
  return 0;
}

}  // namespace gpuagg::engine::fuzz
