#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "client/cli/csv/looks.h"
#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

// What a field is, as far as telling names from data needs it.
enum class Kind : uint8_t { kEmpty, kMissing, kText, kNumber, kDate, kBool };

inline bool IsValue(Kind kind) { return kind >= Kind::kNumber; }

// A record of the start of a file, or of its end.
struct SampleRow {
  struct Cell {
    CsvField field;
    // Without surrounding spaces.
    std::string_view text;
    Kind kind = Kind::kEmpty;
  };

  bool is_empty() const { return filled == 0; }
  bool is_comment() const { return cell(0).text.starts_with('#'); }
  // An empty one past the end.
  Cell cell(size_t index) const { return index < cells.size() ? cells[index] : Cell{}; }

  // Where it starts in the text that was sampled.
  size_t offset = 0;
  size_t field_count = 0;
  // Up to the last one that is not empty.
  std::vector<Cell> cells;
  size_t filled = 0;
  // Its quotes are wrong, so it is one line and one cell.
  bool is_malformed = false;
};

// The first records of `text`, pointing into it. The arguments are as for `Tokenizer::Read`.
std::vector<SampleRow> SampleRows(std::string_view text, bool is_last, Dialect dialect);

// The commonest number of fields, above 1, in rows that are not empty; or else 1.
size_t UsualFieldCount(std::span<const SampleRow> rows);

// False if the delimiter is only a character that a few values happen to hold.
bool IsTable(std::span<const SampleRow> rows);

}  // namespace gpuagg::cli
