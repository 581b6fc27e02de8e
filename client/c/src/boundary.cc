#include "client/c/src/boundary.h"

#include <pthread.h>

#include "absl/strings/str_cat.h"
#include "gpuagg/result.h"

struct gpuagg_error {
  int code = GPUAGG_OK;
  std::string message;
  std::string sql_state;
  int sql_position = 0;
  bool is_retryable = false;
};

namespace gpuagg::c {
namespace {

static_assert(ToC(TypeId::kBool) == GPUAGG_BOOL && ToC(TypeId::kText) == GPUAGG_TEXT);

thread_local const SignalsBlocked* innermost_block = nullptr;

}  // namespace

gpuagg_error* OutOfMemory() noexcept {
  // These strings are short enough to need no allocation.
  static gpuagg_error error{GPUAGG_RESOURCE_EXHAUSTED, "out of memory", "53200"};
  return &error;
}

gpuagg_error* ToError(const absl::Status& status) noexcept {
  if (status.ok()) return nullptr;
  try {
    return new gpuagg_error{status.raw_code(), std::string(status.message()), SqlState(status),
                            SqlPosition(status), IsRetryable(status)};
  } catch (...) {
    return OutOfMemory();
  }
}

gpuagg_error* Unexpected(const char* what) noexcept {
  try {
    return new gpuagg_error{GPUAGG_INTERNAL, what, "XX000"};
  } catch (...) {
    return OutOfMemory();
  }
}

SignalsBlocked::SignalsBlocked() : outer_(std::exchange(innermost_block, this)) {
  sigset_t signals;
  sigfillset(&signals);
  // A fault is delivered to the thread that caused it, so these must stay unblocked.
  for (const int fault : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP}) {
    sigdelset(&signals, fault);
  }
  pthread_sigmask(SIG_BLOCK, &signals, &before_);
}

SignalsBlocked::~SignalsBlocked() {
  innermost_block = outer_;
  pthread_sigmask(SIG_SETMASK, &before_, nullptr);
}

bool SignalsBlocked::CallUnblocked(absl::FunctionRef<bool()> function) {
  if (innermost_block == nullptr) return function();
  const SignalsBlocked* outermost = innermost_block;
  while (outermost->outer_ != nullptr) outermost = outermost->outer_;
  sigset_t blocked;
  pthread_sigmask(SIG_SETMASK, &outermost->before_, &blocked);
  const bool result = function();
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  return result;
}

absl::StatusOr<Type> FromC(gpuagg_type type) {
  if ((type >= GPUAGG_BOOL && type <= GPUAGG_TEXT && type != GPUAGG_NUMERIC) ||
      (type >= GPUAGG_TIME && type <= GPUAGG_UUID)) {
    return Type(static_cast<TypeId>(type));
  }
  const Type numeric = Type::Numeric(GPUAGG_TYPE_PRECISION(type), GPUAGG_TYPE_SCALE(type));
  if (type != ToC(numeric)) return absl::InvalidArgumentError(absl::StrCat(type, " is not a type"));
  if (numeric.precision >= 1 && numeric.precision <= Type::kMaxPrecision) return numeric;
  return absl::InvalidArgumentError("a numeric needs a precision from 1 to 38");
}

}  // namespace gpuagg::c

const char* gpuagg_version() { return GPUAGG_VERSION; }

int gpuagg_error_code(const gpuagg_error* error) {
  return error == nullptr ? GPUAGG_OK : error->code;
}

const char* gpuagg_error_message(const gpuagg_error* error) {
  return error == nullptr ? "" : error->message.c_str();
}

const char* gpuagg_error_sql_state(const gpuagg_error* error) {
  return error == nullptr ? "00000" : error->sql_state.c_str();
}

int gpuagg_error_sql_position(const gpuagg_error* error) {
  return error == nullptr ? 0 : error->sql_position;
}

bool gpuagg_error_is_retryable(const gpuagg_error* error) {
  return error != nullptr && error->is_retryable;
}

void gpuagg_error_free(gpuagg_error* error) {
  if (error != gpuagg::c::OutOfMemory()) delete error;
}
