#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "server/data/column.h"
#include "server/storage/column_slice.h"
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
  // With a seed, it also computes each entry's StableHash().
  TextCoder(const ColumnView& column, TextDictionary& dictionary, std::optional<uint64_t> seed);

  // LookUp() is called once for each part, before any other method.
  size_t parts() const;
  void LookUp(size_t part);

  // Sets the slice's values to the codes of the rows from `first` on. REQUIRES: the slice has those
  // rows' validity, and their indexes are within the column's dictionary.
  absl::Status Code(size_t first, ColumnSlice& slice);
  // Writes each row's hash, or 0 for a NULL. REQUIRES: as for Code(), and there is a seed.
  void Hash(size_t first, const ColumnSlice& slice, uint64_t* hashes) const;

 private:
  size_t EntryOf(size_t row) const {
    return column_.has_dictionary ? ElementAt<int32_t>(column_.values, row) : row;
  }

  const ColumnView column_;
  TextDictionary& dictionary_;
  const std::optional<uint64_t> seed_;
  std::vector<int32_t> codes_;    // by entry
  std::vector<uint64_t> hashes_;  // by entry
};

}  // namespace gpuagg::engine::table
