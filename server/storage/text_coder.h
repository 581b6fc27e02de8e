#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "server/data/column.h"
#include "server/storage/column_slice.h"
#include "server/storage/text_dictionary.h"

namespace gpuagg::engine::table {

// Turns one text column of a put's batches into codes, a slice at a time. Strings get their codes
// in the order of the rows in which they first appear. If a batch has a dictionary of its own, each
// of its entries that a row uses is looked up and hashed once.
class TextCoder {
 public:
  void StartBatch(const ColumnView& column);

  // Sets the slice's values to the codes of the column's rows from `first` on. REQUIRES: the slice
  // has those rows' validity, and their indexes are within the batch's dictionary.
  absl::Status Code(const ColumnView& column, size_t first, TextDictionary& dictionary,
                    ColumnSlice& slice);
  // Writes the StableHash() of each of the same rows, or 0 for a NULL. REQUIRES: as for Code(), and
  // the seed is always the same.
  void Hash(const ColumnView& column, size_t first, const ColumnSlice& slice, uint64_t seed,
            uint64_t* hashes);

 private:
  absl::Status CodeEntries(const ColumnView& column, size_t first, TextDictionary& dictionary,
                           ColumnSlice& slice);

  // For each entry of the batch's dictionary, once a row has used it.
  std::vector<int32_t> entry_codes_;
  std::vector<uint64_t> entry_hashes_;
};

}  // namespace gpuagg::engine::table
