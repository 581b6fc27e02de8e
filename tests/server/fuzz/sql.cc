// An input is SQL. Whatever is planned must keep the planner's promises, and then runs.

#include <cstddef>
#include <cstdint>
#include <string>

#include "gpuagg/v1/aggregator.pb.h"
#include "server/sql/planner.h"
#include "tests/server/fuzz/fuzzed_service.h"
#include "tests/server/sql/plan_contract.h"

namespace gpuagg::engine::fuzz {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Statement statement{{reinterpret_cast<const char*>(data), size}, TableSchema()};
  const absl::StatusOr<Plan> plan = PlanStatement(statement, Limits());
  RequireBlameless(plan.status());
  if (!plan.ok()) return 0;
  const std::string broken = BrokenPromise(*plan, statement.schema);
  Require(broken.empty(), broken);

  v1::AggregateRequest request;
  request.set_sql(statement.sql);
  request.set_result_form(size % 2 == 0 ? v1::RESULT_FORM_LISTS : v1::RESULT_FORM_ARROW);
  for (size_t i = 0; i < plan->parameter_types.size(); ++i) {
    v1::Column& parameter = *request.mutable_calls()->add_parameters();
    parameter.set_type(v1::TEXT);
    parameter.mutable_list()->add_texts("1");
  }
  Call(Method::kAggregate, {request.SerializeAsString()});
  return 0;
}

}  // namespace gpuagg::engine::fuzz
