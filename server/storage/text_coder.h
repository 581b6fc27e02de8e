#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "server/data/column.h"
#include "server/storage/column_slice.h"
#include "server/storage/host_memory.h"
#include "server/storage/text_dictionary.h"

namespace gpuagg::engine::table {

// Turns one text column of a batch into codes. The column's *entries* are the strings of its own
// dictionary or, if it has none, of its rows.
//
// First any number of threads look up the entries, which only reads the put's dictionary. Then one
// thread goes through the rows and adds the strings that were not found. So strings get their codes
// in the order of the rows in which they first appear.
class TextCoder {
 public:
  // What it keeps for each entry is charged to `memory`. Only AddHashes() needs a seed.
  static absl::StatusOr<TextCoder> Make(HostMemory& memory, const ColumnView& column,
                                        TextDictionary& dictionary, std::optional<uint64_t> seed);

  // LookUp() is called once for each part, before any other method.
  size_t parts() const;
  void LookUp(size_t part);

  // Sets the slice's values to the codes of the rows from `first` on. REQUIRES: the slice has those
  // rows' validity, and their indexes are within the column's dictionary.
  absl::Status Code(size_t first, ColumnSlice& slice);
  // Adds each row's StableHash() to its sum, unless the row is NULL or its index is bad. Threads
  // may call this at once, and during Code(). REQUIRES: the slice has those rows' validity.
  void AddHashes(size_t first, const ColumnSlice& slice, std::span<uint64_t> sums) const;

 private:
  TextCoder(const ColumnView& column, TextDictionary& dictionary, uint64_t seed, Charge charge)
      : column_(column), dictionary_(&dictionary), seed_(seed), charge_(std::move(charge)) {}

  size_t EntryOf(size_t row) const {
    return column_.has_dictionary ? ElementAt<int32_t>(column_.values, row) : row;
  }

  ColumnView column_;
  TextDictionary* dictionary_;
  uint64_t seed_;
  Charge charge_;
  // By entry. They are not initialised, so the threads of LookUp() are the first to touch them.
  std::unique_ptr<int32_t[]> codes_;
  std::unique_ptr<uint64_t[]> hashes_;  // only if rows can share an entry
};

}  // namespace gpuagg::engine::table
