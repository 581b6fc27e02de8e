#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "server/base/request_scope.h"
#include "server/data/source.h"
#include "server/exec/side_table.h"
#include "server/plan/joins.h"

namespace gpuagg::engine {

// Finds the row of a relation that has a key. kernels/vm/joins.cl describes its table. A key is the
// words of its values as a kernel holds them, and a text is its code among that value's texts.
// Immutable once it is made.
class KeyIndex {
 public:
  using Key = absl::InlinedVector<int64_t, 4>;
  static void AppendWords(Int128 held, DataType type, Key& key);

  // If the key repeats against its rule, the index has only its facts(). It views the source's
  // dictionaries, and `charge` is raised to cover it.
  static absl::StatusOr<std::shared_ptr<KeyIndex>> Make(const RelationKey& key, const Source& rows,
                                                        MemoryCharge& charge);

  const KeyFacts& facts() const { return facts_; }
  // No other index has had this number.
  uint64_t serial() const { return serial_; }
  size_t bytes() const;
  // For each of the key's values that is a text.
  std::span<const Dictionary* const> texts() const { return texts_; }

  std::optional<uint32_t> Find(std::span<const int64_t> key) const;

  // Null if each key, less the least, is its row's number.
  const SideTable* table() const { return table_.get(); }
  // Completes what the table's LookupTable has said of it.
  void Describe(kernels::ColumnRef& column) const;

 private:
  class Maker;

  // The texts of a value that is not a bare column.
  struct ComputedTexts {
    std::deque<std::string> strings;
    ViewDictionary dictionary;
  };

  // The slot that has the key, or else the empty one where it belongs.
  int64_t* SlotOf(std::span<const int64_t> key) const;

  uint64_t serial_ = 0;
  KeyFacts facts_;
  bool is_dense_ = false;
  int64_t least_ = 0;
  uint32_t size_ = 0;  // how many keys are in the dense range, or how many slots there are
  std::unique_ptr<SideTable> table_;
  std::vector<const Dictionary*> texts_;
  std::deque<ComputedTexts> computed_;
  size_t computed_bytes_ = 0;
};

}  // namespace gpuagg::engine
