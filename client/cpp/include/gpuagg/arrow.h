#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "gpuagg/arrow_abi.h"
#include "gpuagg/client.h"

// Rows in, and results out, through Arrow's C Data Interface.
//
// A batch is a struct array whose children are the columns. It is only borrowed: the caller still
// releases it and its schema. A stream is read to its end and released, whatever the outcome.
//
// A value is converted only if nothing is lost; otherwise the call fails with OUT_OF_RANGE and
// names the column and the row. A column of a type that gpuagg lacks is UNIMPLEMENTED. Neither
// applies to a column that the SQL does not use.
//
// An ordered dictionary, or a timestamp whose zone is not UTC, is UNIMPLEMENTED too, unless its
// type is declared or the call has SQL that cannot depend on the order or the zone. Such a
// timestamp is also taken if the request has a `time_zone`, which then holds in place of its own.
namespace gpuagg {

// As `Client::Aggregate`, with the batch in place of `request.columns`. It must fit a message.
// `types` is as for `ArrowImporter::Create`.
absl::StatusOr<Result> AggregateArrow(Client& client, const Request& request,
                                      const ArrowSchema& schema, const ArrowArray& batch,
                                      absl::Span<const Field> types = {});

// A whole `Scan`, of any number of rows. `request.schema` may be left empty, or give some columns
// other types as for `ArrowImporter::Create`.
absl::StatusOr<Result> ScanArrow(Client& client, const ScanRequest& request,
                                 ArrowArrayStream* stream);
absl::StatusOr<Result> ScanArrow(Client& client, const ScanRequest& request,
                                 const ArrowSchema& schema, const ArrowArray& batch);

// A whole `Put`, with `request.schema` as for `ScanArrow`. Rows that are added to a table take its
// types.
absl::StatusOr<Table> PutArrow(Client& client, const PutRequest& request, ArrowArrayStream* stream);
absl::StatusOr<Table> PutArrow(Client& client, const PutRequest& request, const ArrowSchema& schema,
                               const ArrowArray& batch);

// Gives a result's rows as one batch, which shares the result's memory and may outlive it. The
// caller releases what is filled in; after an error nothing is. Fails for partial states.
absl::Status ExportArrow(const Result& result, ArrowSchema* schema, ArrowArray* batch);
absl::Status ExportArrow(const Result& result, ArrowArrayStream* stream);

// Views batches of one schema as columns, for the calls that take those, such as `Client::Submit`.
// For one thread at a time.
class ArrowImporter {
 public:
  // Keeps nothing of its arguments. `types` reads the columns that it names as other types of their
  // kind: integers and decimals as one another, dates and timestamps likewise, a float as a wider
  // one, and Arrow's null type as any.
  static absl::StatusOr<ArrowImporter> Create(const ArrowSchema& schema,
                                              absl::Span<const Field> types = {});

  ArrowImporter(ArrowImporter&&) noexcept;
  ArrowImporter& operator=(ArrowImporter&&) noexcept;
  ~ArrowImporter();

  // Every column. One that cannot be imported is given as text.
  const std::vector<Field>& schema() const;

  // Why a column of the schema cannot be imported; or OK.
  absl::Status CheckColumn(size_t column) const;

  // Views these columns, by their indexes in the schema, and looks at no other. The rows are cut
  // short at the batch's end. The views point into the batch where its layout allows, and last
  // until it is released or the next `Import`. RESOURCE_EXHAUSTED means that the rows hold 2 GiB
  // of text in one column, and that fewer would do.
  absl::StatusOr<std::vector<ColumnView>> Import(
      const ArrowArray& batch, absl::Span<const size_t> columns, size_t first_row = 0,
      size_t row_count = std::numeric_limits<size_t>::max());

 private:
  struct Impl;

  ArrowImporter();

  std::unique_ptr<Impl> impl_;
};

}  // namespace gpuagg
