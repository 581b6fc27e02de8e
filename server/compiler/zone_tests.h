#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "server/compiler/analysis.h"
#include "server/compiler/program.h"
#include "server/compiler/zone_filter.h"

namespace gpuagg::engine {

// Makes the ZoneTests of filters that have been emitted. It adds no constant to their program.
class ZoneTests {
 public:
  // REQUIRES: the program's constants do not change while this lives.
  ZoneTests(std::span<const Constant> constants, std::span<const CellList> lists)
      : constants_(constants), lists_(lists) {}

  ZoneTest Of(const Node& filter) { return Of(filter, /*is_negated=*/false); }
  // For a filter that keeps `value` between two constants, which are at its scale.
  ZoneTest OfRange(const Node& filter, const Node& value, int least, int greatest);

 private:
  struct ByValue {
    size_t operator()(const Constant* constant) const;
    bool operator()(const Constant* a, const Constant* b) const { return *a == *b; }
  };

  ZoneTest Of(const Node& filter, bool is_negated);
  // These return nullopt if zones cannot answer the test.
  std::optional<ZoneTest> OfOperator(const Node& filter, bool is_negated);
  std::optional<ZoneTest> OfComparison(const Node& filter, bool is_negated);
  std::optional<ZoneTest> OfList(const Node& filter);
  // A test that has only its kind, and the column and the steps that give `value`.
  std::optional<ZoneTest> OfValue(ZoneTest::Kind kind, const Node& value);

  // Where the program has the node's value, if that is a constant of one word. It is never in a
  // list, whose cells are sorted for each call, and so are right only as a whole.
  std::optional<int> Find(const Node& node);
  // The list that has exactly these members.
  std::optional<CellList> FindList(std::span<const Node> members) const;

  std::span<const Constant> constants_;
  std::span<const CellList> lists_;
  // Filled at the first Find().
  absl::flat_hash_map<const Constant*, int, ByValue, ByValue> places_;
};

}  // namespace gpuagg::engine
