#include "server/core/status.h"

#include <string>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace gpuagg::engine {
namespace {

constexpr char kPositionPayload[] = "gpuagg/sql_position";
constexpr char kBusyPayload[] = "gpuagg/busy";

}  // namespace

absl::Status WithSqlPosition(absl::Status status, int position) {
  const std::string digits = absl::StrCat(position);
  status.SetPayload(kPositionPayload, absl::Cord(digits));
  return status;
}

int SqlPositionOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kPositionPayload);
  int position = 0;
  return payload && absl::SimpleAtoi(std::string(*payload), &position) ? position : 0;
}

absl::Status Busy(absl::string_view cause) {
  absl::Status status = absl::ResourceExhaustedError(absl::StrCat(cause, "; retry later"));
  status.SetPayload(kBusyPayload, absl::Cord());
  return status;
}

bool IsBusy(const absl::Status& status) { return status.GetPayload(kBusyPayload).has_value(); }

}  // namespace gpuagg::engine
