#include "client/cpp/src/errors.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "gpuagg/result.h"

namespace gpuagg {
namespace {

constexpr char kSqlPositionKey[] = "gpuagg/sql-position";
constexpr char kSqlStateKey[] = "gpuagg/sql-state";

const char* KeyOf(internal::ErrorTag tag) {
  return tag == internal::ErrorTag::kBusy ? "gpuagg/busy" : "gpuagg/unreachable";
}

// The SQLSTATE of an error that has none attached. Each comment is PostgreSQL's name for it.
const char* GeneralSqlState(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kOk:
      return "00000";  // successful_completion
    case kUnavailable:
      return "08006";  // connection_failure
    case kUnimplemented:
      return "0A000";  // feature_not_supported
    case kOutOfRange:
      return "22003";  // numeric_value_out_of_range
    case kInvalidArgument:
      return "22023";  // invalid_parameter_value
    case kUnauthenticated:
      return "28000";  // invalid_authorization_specification
    case kPermissionDenied:
      return "42501";  // insufficient_privilege
    case kNotFound:
      return "42P01";  // undefined_table
    case kAlreadyExists:
      return "42P07";  // duplicate_table
    case kResourceExhausted:
      return "54000";  // program_limit_exceeded
    case kFailedPrecondition:
      return "55000";  // object_not_in_prerequisite_state
    case kCancelled:
    case kDeadlineExceeded:
      return "57014";  // query_canceled
    case kAborted:
      return "58000";  // system_error
    default:
      return "XX000";  // internal_error
  }
}

bool IsSqlState(std::string_view text) {
  return text.size() == 5 && std::ranges::all_of(text, [](char c) {
           return absl::ascii_isdigit(c) || absl::ascii_isupper(c);
         });
}

}  // namespace

namespace internal {

absl::Status WithSqlState(absl::Status error, std::string_view sql_state) {
  // A payload costs an allocation, and a reply may hold an error for each of a million calls.
  if (IsSqlState(sql_state) && sql_state != GeneralSqlState(error.code())) {
    error.SetPayload(kSqlStateKey,
                     absl::Cord(absl::string_view(sql_state.data(), sql_state.size())));
  }
  return error;
}

absl::Status WithSqlPosition(absl::Status error, uint32_t position) {
  const std::string digits = absl::StrCat(position);
  if (position > 0) error.SetPayload(kSqlPositionKey, absl::Cord(digits));
  return error;
}

absl::Status WithTag(absl::Status error, ErrorTag tag) {
  error.SetPayload(KeyOf(tag), absl::Cord());
  return error;
}

bool HasTag(const absl::Status& error, ErrorTag tag) {
  return error.GetPayload(KeyOf(tag)).has_value();
}

absl::Status ProtocolViolation(const char* message) {
  return WithSqlState(absl::InternalError(message), kProtocolViolation);
}

}  // namespace internal

std::string SqlState(const absl::Status& error) {
  const auto payload = error.GetPayload(kSqlStateKey);
  return payload ? std::string(*payload) : GeneralSqlState(error.code());
}

int SqlPosition(const absl::Status& error) {
  const auto payload = error.GetPayload(kSqlPositionKey);
  int position = 0;
  return payload && absl::SimpleAtoi(std::string(*payload), &position) ? position : 0;
}

bool IsRetryable(const absl::Status& error) {
  return absl::IsUnavailable(error) || internal::HasTag(error, internal::ErrorTag::kBusy);
}

}  // namespace gpuagg
