#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "client/cli/csv/sample.h"

// Telling titles, names and data apart, by how each row compares with those below it.
namespace gpuagg::cli {

struct HeaderHints {
  // A row that holds all of these, if there are any, is the header.
  std::span<const std::string> names;
  // The outcome if the rows say nothing either way.
  bool has_header = true;
  bool may_have_titles = true;
};

struct Top {
  // The first row of the table. Those above are titles, or are empty.
  size_t row = 0;
  bool is_header = true;
  // The header holds numbers, dates or text that recurs, as data would.
  bool is_doubtful = false;
  // The rows say nothing either way.
  bool is_assumed = false;
};

// Some row must not be empty. `field_count` is that of most rows.
Top FindTop(std::span<const SampleRow> rows, size_t field_count, const HeaderHints& hints);

enum class Subheader : uint8_t { kNo, kPerhaps, kYes };

// Whether the first row, which is just below a header, holds units, a rule or more names.
Subheader JudgeSubheader(std::span<const SampleRow> rows);

}  // namespace gpuagg::cli
