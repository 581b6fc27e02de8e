#pragma once

#include <new>
#include <string>
#include <system_error>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "proto/status_macros.h"  // IWYU pragma: export

// server/base is plumbing that knows nothing of SQL or of devices.
//
// An error is an absl::Status, whose code reaches the client as the gRPC code. The functions here
// attach the rest of what a client is told: a SQLSTATE, a position in the SQL, and whether trying
// again may help. The other nouns of this folder are in request_scope.h and working_memory.h.

namespace gpuagg::engine {

// PostgreSQL's five-character error codes, under its names for them.
namespace sql_state {
inline constexpr char kProtocolViolation[] = "08P01";
inline constexpr char kFeatureNotSupported[] = "0A000";
inline constexpr char kCardinalityViolation[] = "21000";
inline constexpr char kDataException[] = "22000";
inline constexpr char kNumericValueOutOfRange[] = "22003";
inline constexpr char kInvalidDatetimeFormat[] = "22007";
inline constexpr char kDatetimeFieldOverflow[] = "22008";
inline constexpr char kInvalidTimeZoneDisplacementValue[] = "22009";
inline constexpr char kSubstringError[] = "22011";
inline constexpr char kDivisionByZero[] = "22012";
inline constexpr char kIntervalFieldOverflow[] = "22015";
inline constexpr char kInvalidRegularExpression[] = "2201B";
inline constexpr char kInvalidArgumentForLogarithm[] = "2201E";
inline constexpr char kInvalidArgumentForPowerFunction[] = "2201F";
inline constexpr char kInvalidArgumentForWidthBucketFunction[] = "2201G";
inline constexpr char kInvalidRowCountInLimitClause[] = "2201W";
inline constexpr char kInvalidRowCountInResultOffsetClause[] = "2201X";
inline constexpr char kCharacterNotInRepertoire[] = "22021";
inline constexpr char kInvalidParameterValue[] = "22023";
inline constexpr char kInvalidEscapeSequence[] = "22025";
inline constexpr char kInvalidTextRepresentation[] = "22P02";
inline constexpr char kInvalidBinaryRepresentation[] = "22P03";
inline constexpr char kCheckViolation[] = "23514";
inline constexpr char kInvalidAuthorizationSpecification[] = "28000";
inline constexpr char kInvalidPassword[] = "28P01";
inline constexpr char kInsufficientPrivilege[] = "42501";
inline constexpr char kSyntaxError[] = "42601";
inline constexpr char kInvalidName[] = "42602";
inline constexpr char kNameTooLong[] = "42622";
inline constexpr char kDuplicateColumn[] = "42701";
inline constexpr char kAmbiguousColumn[] = "42702";
inline constexpr char kUndefinedColumn[] = "42703";
inline constexpr char kUndefinedObject[] = "42704";
inline constexpr char kDuplicateAlias[] = "42712";
inline constexpr char kAmbiguousFunction[] = "42725";
inline constexpr char kGroupingError[] = "42803";
inline constexpr char kDatatypeMismatch[] = "42804";
inline constexpr char kWrongObjectType[] = "42809";
inline constexpr char kCannotCoerce[] = "42846";
inline constexpr char kUndefinedFunction[] = "42883";
inline constexpr char kUndefinedTable[] = "42P01";
inline constexpr char kUndefinedParameter[] = "42P02";
inline constexpr char kDuplicateTable[] = "42P07";
inline constexpr char kAmbiguousParameter[] = "42P08";
inline constexpr char kAmbiguousAlias[] = "42P09";
inline constexpr char kInvalidColumnReference[] = "42P10";
inline constexpr char kInvalidTableDefinition[] = "42P16";
inline constexpr char kIndeterminateDatatype[] = "42P18";
inline constexpr char kInsufficientResources[] = "53000";
inline constexpr char kOutOfMemory[] = "53200";
inline constexpr char kTooManyConnections[] = "53300";
inline constexpr char kConfigurationLimitExceeded[] = "53400";
inline constexpr char kProgramLimitExceeded[] = "54000";
inline constexpr char kStatementTooComplex[] = "54001";
inline constexpr char kTooManyColumns[] = "54011";
inline constexpr char kQueryCanceled[] = "57014";
inline constexpr char kCannotConnectNow[] = "57P03";
inline constexpr char kInternalError[] = "XX000";
}  // namespace sql_state

absl::Status WithSqlState(absl::Status status, absl::string_view sql_state);

// INVALID_ARGUMENT with this SQLSTATE, and a message made of the words.
template <typename... Words>
absl::Status InvalidInput(absl::string_view sql_state, const Words&... words) {
  return WithSqlState(absl::InvalidArgumentError(absl::StrCat(words...)), sql_state);
}

// The SQLSTATE that the error was given, or else the most general one for its code.
std::string SqlStateOf(const absl::Status& status);

// Marks the character of the SQL, counted from 1, that an error is about.
absl::Status WithSqlPosition(absl::Status status, int position);

// 0 if the error has no position.
int SqlPositionOf(const absl::Status& status);

// The same error in other words. It keeps its code and all that is attached to it.
absl::Status WithMessage(const absl::Status& status, absl::string_view message);

// RESOURCE_EXHAUSTED because of other requests, so that this one may succeed later.
absl::Status Busy(absl::string_view cause);
bool IsBusy(const absl::Status& status);

// What happens when the system has no memory, or no thread, to give. A request's work runs within
// CatchOutOfMemory(), where a failed allocation unwinds the work and fails that request. Code that
// cannot be unwound makes only small allocations, which server/allocator.cc serves from a reserve.

// RESOURCE_EXHAUSTED. These allocate nothing.
absl::Status OutOfMemory();
absl::Status OutOfThreads();

// Runs `work`, which returns nothing, a Status or a StatusOr.
template <typename Work>
auto CatchOutOfMemory(Work&& work) {
  using Returned = std::invoke_result_t<Work>;
  using Result = std::conditional_t<std::is_void_v<Returned>, absl::Status, Returned>;
  try {
    if constexpr (std::is_void_v<Returned>) {
      work();
      return Result();
    } else {
      return work();
    }
  } catch (const std::bad_alloc&) {
    return Result(OutOfMemory());
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::resource_unavailable_try_again) throw;
    return Result(OutOfThreads());
  }
}

inline absl::Status CheckLimit(absl::string_view what, size_t actual, size_t limit) {
  if (actual <= limit) [[likely]]
    return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(actual, " ", what, " are more than the limit of ", limit));
}

}  // namespace gpuagg::engine
