#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "client/cli/csv/sample.h"

// Telling titles, names and data apart, by how each row compares with those below it.
namespace gpuagg::cli {

struct HeaderHints {
  // A row that holds all of these, if there are any, is the header.
  std::span<const std::string> names;
  bool may_have_titles = true;
};

// How well the rows show whether the first of them is a header.
enum class Certainty : uint8_t {
  kSure,
  // It is text above text, which says nothing either way.
  kAssumed,
  // It holds numbers, dates or text that recurs, as data would.
  kDoubtful,
};

struct Top {
  // The first row of the table. Those above are titles, or are empty.
  size_t row = 0;
  Certainty certainty = Certainty::kSure;
};

// Some row must not be empty. `field_count` is that of most rows.
Top FindTop(std::span<const SampleRow> rows, size_t field_count, const HeaderHints& hints);

// Whether the first row, which is just below a header, may hold units, a rule or more names.
bool MayBeSubheader(std::span<const SampleRow> rows);

}  // namespace gpuagg::cli
