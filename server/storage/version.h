#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "server/data/source.h"
#include "server/storage/chunk.h"
#include "server/storage/dictionary_copy.h"
#include "server/storage/metadata.h"
#include "server/storage/owner.h"
#include "server/storage/row_numbers.h"
#include "server/storage/text_dictionary.h"

namespace gpuagg::engine::table {

struct ChargedSchema {
  Schema schema;
  Charge charge;  // for the names, and all else that an empty table takes
};

struct ColumnDictionary {
  TextDictionary dictionary;  // empty unless the column is text
  // What the dictionary took when it was last searched for strings that no row uses.
  size_t checked_bytes = 0;
  // Of `dictionary`, or of its first strings. Whoever changes a code must reset it.
  DictionaryCopy pool_copy;
  // See SourceColumn. Whoever changes a code must replace it.
  std::shared_ptr<const void> lineage = std::make_shared<char>();
};

// What a table holds, or a put has received. A copy shares the rows and the strings.
struct Contents {
  std::shared_ptr<const ChargedSchema> charged_schema;
  std::vector<ColumnDictionary> texts;  // one for each column of the schema
  std::vector<Chunk> chunks;
  size_t chunk_rows = 0;  // in a full chunk
  // Indexes of the columns by which each run (sorted_runs.h) is sorted. Empty if there are no runs.
  std::vector<size_t> order_by;

  const Schema& schema() const { return charged_schema->schema; }
  std::vector<std::string> OrderNames() const {
    std::vector<std::string> names;
    names.reserve(order_by.size());
    for (const size_t column : order_by) names.push_back(schema()[column].name);
    return names;
  }
};

// A table as one put left it. Immutable, so any number of threads may read it.
class Version {
 public:
  struct Label {
    std::string name;
    uint64_t number = 0;
    absl::Time put_time;
    Owner owner;
    MetadataPointer metadata;
    // Shared by the versions that have the rows in the same places. Null without `order_by`.
    std::shared_ptr<RowNumbers> row_numbers;
    const std::function<void()>* on_index_wanted = nullptr;  // see Source
  };

  Version(Label label, Contents contents);
  Version(const Version&) = delete;
  Version& operator=(const Version&) = delete;

  const Label& label() const { return label_; }
  const Schema& schema() const { return contents_.schema(); }
  const Contents& contents() const { return contents_; }
  // The rows as a scan reads them. The result points into this version.
  const Source& source() const { return source_; }

  // A request whose answer depends on the order of the rows calls this first. If it returns false,
  // the request must find the table again.
  [[nodiscard]] bool FixRowNumbers() const {
    return label_.row_numbers == nullptr || label_.row_numbers->Fix();
  }

  size_t host_bytes() const { return host_bytes_; }
  uint64_t device_rows() const { return device_rows_; }

 private:
  const Label label_;
  const Contents contents_;
  std::vector<ChunkColumn> chunk_columns_;
  std::vector<SourceChunk> chunks_;
  std::vector<SourceColumn> columns_;
  std::vector<ZoneTree> zone_trees_;  // over the chunks, for each column
  Source source_;
  size_t host_bytes_ = 0;
  uint64_t device_rows_ = 0;
};

}  // namespace gpuagg::engine::table
