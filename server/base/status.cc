#include "server/base/status.h"

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"

namespace gpuagg::engine {
namespace {

constexpr char kPositionPayload[] = "gpuagg/sql_position";
constexpr char kSqlStatePayload[] = "gpuagg/sql_state";
constexpr char kBusyPayload[] = "gpuagg/busy";

// Made at start-up, since there may be no memory for them later. Copies share the message. Never
// destroyed, since other threads may outlast main().
const absl::Status* const kOutOfMemory = new absl::Status(WithSqlState(
    absl::ResourceExhaustedError(
        "the server is out of memory; retry later, or give it more memory or lower limits"),
    sql_state::kOutOfMemory));
const absl::Status* const kOutOfThreads = new absl::Status(WithSqlState(
    absl::ResourceExhaustedError(
        "the server cannot start a thread; retry later, or give it more memory or processes"),
    sql_state::kInsufficientResources));

}  // namespace

absl::Status WithSqlState(absl::Status status, absl::string_view sql_state) {
  status.SetPayload(kSqlStatePayload, absl::Cord(sql_state));
  return status;
}

std::string SqlStateOf(const absl::Status& status) {
  using enum absl::StatusCode;
  if (const auto given = status.GetPayload(kSqlStatePayload)) return std::string(*given);
  switch (status.code()) {
    case kInvalidArgument:
      return sql_state::kInvalidParameterValue;
    case kUnimplemented:
      return sql_state::kFeatureNotSupported;
    case kNotFound:
      return sql_state::kUndefinedTable;
    case kAlreadyExists:
      return sql_state::kDuplicateTable;
    case kOutOfRange:
      return sql_state::kNumericValueOutOfRange;
    case kResourceExhausted:
      return IsBusy(status) ? sql_state::kInsufficientResources : sql_state::kProgramLimitExceeded;
    case kCancelled:
    case kDeadlineExceeded:
      return sql_state::kQueryCanceled;
    case kUnauthenticated:
      return sql_state::kInvalidAuthorizationSpecification;
    case kPermissionDenied:
      return sql_state::kInsufficientPrivilege;
    case kUnavailable:
      return sql_state::kCannotConnectNow;
    default:
      return sql_state::kInternalError;
  }
}

absl::Status WithMessage(const absl::Status& status, absl::string_view message) {
  absl::Status reworded(status.code(), message);
  status.ForEachPayload(
      [&](absl::string_view key, const absl::Cord& value) { reworded.SetPayload(key, value); });
  return reworded;
}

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

absl::Status OutOfMemory() { return *kOutOfMemory; }
absl::Status OutOfThreads() { return *kOutOfThreads; }

}  // namespace gpuagg::engine
