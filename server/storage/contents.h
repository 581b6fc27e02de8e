#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "server/data/types.h"
#include "server/storage/chunk.h"
#include "server/storage/host_memory.h"
#include "server/storage/text_dictionary.h"

namespace gpuagg::engine::table {

struct Heading {
  Schema schema;
  Charge charge;  // for the names, and all else that an empty table takes
};

struct ColumnTexts {
  TextDictionary dictionary;  // empty unless the column is text
  // What the dictionary took when it was last searched for strings that no row uses.
  size_t checked_bytes = 0;
};

// What a table holds, or a put has received. A copy shares the rows and the strings.
struct Contents {
  std::shared_ptr<const Heading> heading;
  std::vector<ColumnTexts> texts;  // as the schema
  std::vector<Chunk> chunks;

  const Schema& schema() const { return heading->schema; }
};

}  // namespace gpuagg::engine::table
