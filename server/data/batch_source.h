#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/base/request_scope.h"
#include "server/data/column.h"
#include "server/data/dictionary.h"
#include "server/data/source.h"

namespace gpuagg::engine {

// The encoding in which a batch holds values of this type, or the codes of text.
kernels::Encoding EncodingOf(DataType type);

// The range of a wide numeric column. Fails if a value has more digits than its type.
absl::StatusOr<ValueRange> MeasureWideColumn(const ColumnView& column);

// Presents a batch as a Source of one chunk. It copies nothing but the codes that it gives to text,
// and keeps its memory from one batch to the next.
class BatchSource {
 public:
  void Reset(size_t schema_columns, size_t rows, int64_t first_position = 0);

  // Only the columns that the query reads need be set. Fails on a bad dictionary index, and as
  // MeasureWideColumn() does.
  absl::Status SetColumn(size_t index, const ColumnView& column);

  // Valid until the next Reset(), and while the columns' memory is.
  const Source& source() const { return source_; }

 private:
  struct CodedText {
    ViewDictionary dictionary;
    std::vector<int32_t> codes;
    std::vector<int32_t> code_of_entry;
    MemoryCharge charge;
  };

  static absl::Status Code(const ColumnView& column, CodedText& coded);

  std::vector<SourceColumn> columns_;
  std::vector<ChunkColumn> chunk_columns_;
  std::vector<std::unique_ptr<CodedText>> texts_;
  size_t used_texts_ = 0;
  SourceChunk chunk_;
  Source source_;
};

}  // namespace gpuagg::engine
