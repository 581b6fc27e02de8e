#pragma once

#include <csignal>
#include <exception>
#include <new>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gpuagg/gpuagg.h"
#include "gpuagg/types.h"
#include "proto/status_macros.h"

// The C interface wraps the C++ client. A handle is a struct that C sees only as a pointer. Each
// exported function runs its body in Try, TryMake or Set, which turn a status or an exception into
// a gpuagg_error, so that nothing is thrown into C.
namespace gpuagg::c {

// Returns null for OK.
gpuagg_error* ToError(const absl::Status& status) noexcept;
gpuagg_error* OutOfMemory() noexcept;
gpuagg_error* Unexpected(const char* what) noexcept;

// Runs a function that returns a status, and converts its error or exception.
template <typename Function>
gpuagg_error* Try(const Function& function) noexcept {
  try {
    return ToError(function());
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  } catch (const std::exception& exception) {
    return Unexpected(exception.what());
  } catch (...) {
    return Unexpected("an unknown exception");
  }
}

template <typename... Pointers>
absl::Status CheckPresent(Pointers*... pointers) {
  if ((... && (pointers != nullptr))) return absl::OkStatus();
  return absl::InvalidArgumentError("an argument is NULL");
}

// Like Try, for a function that returns a `StatusOr`. Sets `*out` to a new handle made from its
// value, or to null.
template <typename Handle, typename Function>
gpuagg_error* TryMake(Handle** out, const Function& function) noexcept {
  return Try([&] {
    if (out == nullptr) return CheckPresent(out);
    *out = nullptr;
    auto made = function();
    if (!made.ok()) return made.status();
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): Try has the handler.
    *out = new Handle{*std::move(made)};
    return absl::OkStatus();
  });
}

// The first failure of a handle's setters.
class SetterStatus {
 public:
  template <typename Function>
  void Run(const Function& function) noexcept {
    try {
      status_.Update(function());
    } catch (...) {
      is_out_of_memory_ = true;
    }
  }

  // Throws std::bad_alloc if a setter did. REQUIRES: it is called within Try.
  absl::Status Get() const {
    if (is_out_of_memory_) throw std::bad_alloc();
    return status_;
  }

 private:
  absl::Status status_;
  bool is_out_of_memory_ = false;
};

// Runs a setter, whose failure the handle keeps. Does nothing for a null handle.
template <typename Handle, typename Function>
void Set(Handle* handle, const Function& function) noexcept {
  if (handle != nullptr) handle->status.Run(function);
}

template <typename Handle>
absl::Status CheckUsable(const Handle* handle) {
  return handle == nullptr ? CheckPresent(handle) : handle->status.Get();
}

// Threads inherit their creator's signal mask, and gRPC starts them at any time. So this thread
// blocks signals while it is in the library, which leaves the program's handlers to its own
// threads.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

  // Runs a function of the program's with the program's own mask, so that this thread also handles
  // the signals that have come meanwhile.
  static bool CallUnblocked(absl::FunctionRef<bool()> function);

 private:
  sigset_t before_;
  const SignalsBlocked* outer_;
};

absl::StatusOr<Type> FromC(gpuagg_type type);

constexpr gpuagg_type ToC(Type type) {
  return type.id == TypeId::kNumeric ? GPUAGG_NUMERIC_TYPE(type.precision, type.scale)
                                     : static_cast<gpuagg_type>(type.id);
}

}  // namespace gpuagg::c
