#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "kernels/abi/numeric.h"
#include "server/plan/expression.h"
#include "server/scalar/row_function.h"

// server/scalar defines SQL's operators and scalar functions, and evaluates them on the host.
//
// A *Function* is one row of the table in functions.cc, which the binder, the compiler, Evaluate()
// and EXPLAIN all read. Its *overloads* are the types that it takes and gives. Its *host code* is
// C++ that takes Values. Its *device code* is in kernels/functions, which compiles both as OpenCL C
// and as C++, so that the host gets the same bits by running it. Device code is a *row function*
// (row_function.h), on values of one word, or a *numeric function*, on numerics of several.
//
// The folder also reads and writes values as text: see value_text.h.

namespace gpuagg::engine {

inline constexpr size_t kMaxArguments = 4;

// The values of a call's arguments. None is NULL, unless the function is not strict.
struct Arguments {
  size_t size() const { return call.args.size(); }
  const Value& operator[](size_t i) const { return *values[i]; }
  const Value& back() const { return *values[size() - 1]; }
  absl::string_view text(size_t i) const { return std::get<std::string>(*values[i]); }
  int64_t integer(size_t i) const { return static_cast<int64_t>(std::get<Int128>(*values[i])); }

  const Expr& call;
  std::array<const Value*, kMaxArguments> values{};
};

// An argument of kNumeric is any numeric as it stands, and one of kUnconstrained is cast to that.
struct Overload {
  std::initializer_list<TypeId> arguments;
  TypeId result;
};

// How server/sql/bind/functions.cc turns a call into an expression. An ordinary function has
// kOverloads, which picks an overload as PostgreSQL does. The others have code of their own there.
enum class BindRule : uint8_t {
  kOverloads,
  kOperator,
  kRound,
  kDatePart,
  kTrim,
  kAge,
  kWidthBucket
};

inline bool IsExtreme(Op op) { return op == Op::kGreatest || op == Op::kLeast; }

struct Function {
  // Stored partial states hold this number, so it never changes.
  Op op;
  const char* symbol = nullptr;  // for an infix operator
  // SQL can call it by these names, if it has overloads or a rule. EXPLAIN shows the first.
  std::initializer_list<const char*> names = {};
  std::initializer_list<Overload> overloads = {};
  BindRule rule = BindRule::kOverloads;
  // Gives the type of a kNumeric result from that of the first argument, which is the default.
  DataType (*numeric_type)(DataType first) = nullptr;

  // Null if the host runs the device code. Code that makes long text or takes long must account
  // for that with MemoryCharge and RequestScope::Spend().
  absl::StatusOr<Value> (*host)(const Arguments&) = nullptr;
  // Chooses the row function for a call of one or two arguments. Without one, the host runs the
  // function on constants, on groups, and once for each text in a column's dictionary.
  RowFunction (*device)(const Expr& call) = nullptr;
  // Takes the place of `device` where a numeric needs more than one word. Without it, only the host
  // can give an unconstrained numeric.
  std::optional<kernels::NumericFunction> numeric = {};
  int orders = 0;  // for a comparison: the kernels::Order bits that make it true

  bool is_strict = true;  // a NULL argument makes the result NULL, and no code runs
  bool can_fail = true;
  bool can_give_null = false;  // though no argument is NULL

  // The compiler has code of its own for it, as for logic and comparisons, which come before kAdd.
  bool has_bytecode = false;

  bool is_host_only() const { return op >= Op::kAdd && device == nullptr && !has_bytecode; }
  bool is_host_only_for(DataType result) const {
    return is_host_only() || (op >= Op::kAdd && result.is_unconstrained() && !numeric);
  }
};

extern const Function* const kFunctionTable;

// REQUIRES: `op` is not a leaf.
inline const Function& FunctionOf(Op op) {
  return kFunctionTable[static_cast<int>(op) - static_cast<int>(Op::kAnd)];
}

inline bool IsComparison(Op op) { return op >= Op::kEqual && op <= Op::kIsDistinct; }
// The comparison with these Function::orders. REQUIRES: there is one.
Op ComparisonWith(int orders);
// The comparison that SQL spells with this symbol, such as "<=".
std::optional<Op> ComparisonNamed(absl::string_view symbol);

// Null if SQL can call no scalar function by this name.
const Function* FunctionNamed(absl::string_view name);

// The function's symbol or name, for messages and EXPLAIN. `index` is the call's Expr::index.
const char* DisplayName(Op op, int index);

}  // namespace gpuagg::engine
