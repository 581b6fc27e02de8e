#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "server/compiler/analysis.h"
#include "server/compiler/emitter.h"

// Exact arithmetic with literals, such as 3 * (x - 1), is a *linear form* of its *base*, x. Keys or
// sums that have the same base say nothing more than the base does. So a kernel keeps only the
// base, and the entry's layout tells its readers how to get the others. The plan stays as it is,
// and with it the order of ties and the form of partial states.

namespace gpuagg::engine {

// A value that is factor * base + offset, in every row that does not fail.
struct LinearForm {
  // Any node is a linear form of itself. REQUIRES: the node outlives the result.
  static LinearForm Of(const Node& node);

  const Node* base = nullptr;
  int64_t factor = 1;
  int64_t offset = 0;
  bool may_overflow = false;  // in any step after the base
};

struct ExprHash {
  size_t operator()(const Expr& expr) const;
};

// The keys of a scan, of which those with one base share one field of the packed key.
class SharedKeys {
 public:
  explicit SharedKeys(std::vector<Node> keys);

  // What LayOutKeys() and EmitKeys() are to take.
  std::span<const Node> packed() const { return packed_; }
  // Evaluates the keys that are not packed, if they may fail. It comes before EmitKeys().
  void EmitChecks(Emitter& emitter) const;
  // Replaces the fields of the packed keys by a field for each key of the scan.
  void ExpandFields(EntryLayout& layout) const;

 private:
  struct Source {
    size_t packed = 0;
    int64_t factor = 1;
    int64_t offset = 0;
  };

  std::vector<Node> packed_;
  std::vector<Source> sources_;
  std::vector<Node> checked_;
};

// The sums and counts of some states with one filter, of which those with one base share their
// words. Only a form that cannot overflow is shared, since nothing evaluates it.
class SharedSums {
 public:
  // Emits a kCount or a kSum of the node.
  using EmitState = absl::FunctionRef<StateField(StateKind, const Node&)>;

  // `members` are indexes into `states`.
  SharedSums(std::span<const State> states, std::span<const size_t> members,
             const ScanInputs& inputs, const ScanStats& stats);

  // The field of a state that is shared, after emitting those of its base if they are new.
  std::optional<StateField> Share(StateKind kind, std::span<const Node> args, EmitState emit);

 private:
  struct Base {
    int sums = 0;
    std::optional<StateField> count;
    std::optional<StateField> sum;
  };

  absl::flat_hash_map<Expr, Base, ExprHash> bases_;  // those of several sums
};

}  // namespace gpuagg::engine
