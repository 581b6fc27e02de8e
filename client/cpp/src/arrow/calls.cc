// Queries and puts whose rows come from Arrow.

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <numeric>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/src/arrow/column_uses.h"
#include "client/cpp/src/arrow/format.h"
#include "gpuagg/arrow.h"
#include "proto/status_macros.h"

namespace gpuagg {
namespace {

// Bounds the memory for conversion, however large a batch is.
constexpr size_t kSliceValues = size_t{1} << 20;

using BatchSink = absl::FunctionRef<absl::Status(const ArrowArray&)>;
// Passes each batch to the sink.
using Batches = absl::FunctionRef<absl::Status(BatchSink)>;

// Takes over an Arrow structure, and releases it when destroyed.
template <typename Struct>
struct Owned {
  Owned() = default;
  explicit Owned(Struct* moved) {
    if (moved == nullptr) return;
    value = *moved;
    moved->release = nullptr;
  }
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (value.release != nullptr) value.release(&value);
  }

  Struct value = {};
};

// The stream's failure. It is never UNAVAILABLE, which would invite a retry of a consumed stream.
absl::Status StreamError(ArrowArrayStream& stream, int code) {
  const char* message = stream.get_last_error(&stream);
  return {code == EINVAL ? absl::StatusCode::kInvalidArgument : absl::StatusCode::kAborted,
          absl::StrCat("the Arrow stream failed: ",
                       message != nullptr ? message : std::strerror(code))};
}

template <typename T>
absl::StatusOr<T> WithStream(
    ArrowArrayStream* given,
    absl::FunctionRef<absl::StatusOr<T>(const ArrowSchema&, Batches)> use) {
  Owned<ArrowArrayStream> owned(given);
  ArrowArrayStream& stream = owned.value;
  if (stream.release == nullptr) return absl::InvalidArgumentError("the Arrow stream is released");
  ArrowSchema filled_schema = {};
  if (const int code = stream.get_schema(&stream, &filled_schema)) return StreamError(stream, code);
  const Owned<ArrowSchema> schema(&filled_schema);
  return use(schema.value, [&](BatchSink sink) {
    while (true) {
      ArrowArray filled = {};
      if (const int code = stream.get_next(&stream, &filled)) return StreamError(stream, code);
      if (filled.release == nullptr) return absl::OkStatus();
      RETURN_IF_ERROR(sink(Owned<ArrowArray>(&filled).value));
    }
  });
}

absl::Status SendInSlices(
    ArrowImporter& importer, const ArrowArray& batch, absl::Span<const size_t> columns,
    absl::FunctionRef<absl::Status(absl::Span<const ColumnView>, size_t)> send) {
  RETURN_IF_ERROR(importer.Import(batch, {}).status());
  const size_t length = batch.length;
  size_t step = kSliceValues / std::max<size_t>(columns.size(), 1) + 1;
  for (size_t first = 0; first < length;) {
    const size_t count = std::min(step, length - first);
    const auto views = importer.Import(batch, columns, first, count);
    if (absl::IsResourceExhausted(views.status()) && count > 1) {
      step = count / 2;
      continue;
    }
    if (!views.ok()) return views.status();
    RETURN_IF_ERROR(send(*views, count));
    first += count;
  }
  return absl::OkStatus();
}

// A column that cannot be imported stands in the schema as text, so an error about its type would
// mislead. Returns that column's own error if the SQL refers to one, and otherwise `error`. The SQL
// refers to a column if planning fails differently once the column's name is hidden.
absl::Status CauseOfPlanningError(Client& client, const ArrowImporter& importer,
                                  Signature signature, const absl::Status& error) {
  if (!absl::IsInvalidArgument(error) && !absl::IsUnimplemented(error)) return error;
  std::vector<size_t> suspects;
  for (size_t i = 0; i < importer.schema().size(); ++i) {
    if (!importer.CheckColumn(i).ok()) suspects.push_back(i);
  }
  // A binary search keeps the round trips few, however many suspects there are.
  const auto cause = std::ranges::partition_point(suspects, [&](size_t last_hidden) {
    std::vector<Field> schema = importer.schema();
    for (const size_t i : suspects) {
      if (i <= last_hidden) schema[i].name.clear();
    }
    signature.schema = schema;
    const absl::Status other = client.Describe(signature).status();
    return !absl::IsInvalidArgument(other) ||
           (SqlState(other) == SqlState(error) && SqlPosition(other) == SqlPosition(error));
  });
  return cause == suspects.end() ? error : importer.CheckColumn(*cause);
}

absl::Status CheckColumns(const ArrowImporter& importer, absl::Span<const size_t> columns) {
  absl::flat_hash_set<std::string> names;
  for (const size_t i : columns) {
    RETURN_IF_ERROR(importer.CheckColumn(i));
    // The server tells a batch's columns apart by name.
    if (const std::string& name = importer.schema()[i].name; !names.insert(name).second) {
      return absl::InvalidArgumentError("more than one column is named \"" + name + '"');
    }
  }
  return absl::OkStatus();
}

template <typename Typed>
std::vector<Type> TypesOf(absl::Span<const Typed> items) {
  std::vector<Type> types;
  types.reserve(items.size());
  for (const Typed& item : items) types.push_back(item.type());
  return types;
}

// Makes an importer that also accepts each ordered dictionary and zoned timestamp whose order or
// zone cannot change the answer of this SQL, and every zoned one if the request has chosen a zone.
absl::StatusOr<ArrowImporter> ImporterForSql(const ArrowSchema& schema,
                                             absl::Span<const Field> declared, std::string_view sql,
                                             absl::Span<const Type> parameters,
                                             std::string_view time_zone) {
  absl::StatusOr<ArrowImporter> importer = ArrowImporter::Create(schema, declared);
  if (!importer.ok()) return importer;
  std::vector<std::string> instants;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].id == TypeId::kTimestampTz) instants.push_back(absl::StrCat("$", i + 1));
  }
  std::vector<std::pair<std::string, internal::ArrowFormat>> refused;
  for (size_t i = 0; i < importer->schema().size(); ++i) {
    Field field = importer->schema()[i];
    if (absl::IsUnimplemented(importer->CheckColumn(i))) {
      const auto format = internal::ReadArrowFormat(*schema.children[i], std::nullopt);
      if (format.ok()) field.type = refused.emplace_back(field.name, *format).second.type;
    }
    if (field.type.id == TypeId::kTimestampTz) instants.push_back(field.name);
  }
  if (refused.empty()) return importer;
  std::vector<Field> types(declared.begin(), declared.end());
  for (const auto& [name, format] : refused) {
    if (format.is_ordered && internal::MayNeedOrder(sql, name)) continue;
    if (!format.zone.empty() && time_zone.empty() && internal::MayNeedZone(sql, name, instants))
      continue;
    types.push_back({name, format.type});
  }
  return ArrowImporter::Create(schema, types);
}

absl::StatusOr<std::vector<size_t>> UsedColumns(Client& client, const ArrowImporter& importer,
                                                std::string_view sql,
                                                absl::Span<const Type> parameters) {
  const Signature signature = {.sql = sql, .schema = importer.schema(), .parameters = parameters};
  absl::StatusOr<Description> description = client.Describe(signature);
  if (!description.ok()) {
    return CauseOfPlanningError(client, importer, signature, description.status());
  }
  RETURN_IF_ERROR(CheckColumns(importer, description->used_columns));
  return std::move(description->used_columns);
}

absl::StatusOr<Result> ScanBatches(Client& client, ScanRequest request, const ArrowSchema& schema,
                                   Batches batches) {
  const std::vector<Type> parameters = TypesOf(request.parameters);
  absl::StatusOr<ArrowImporter> importer =
      ImporterForSql(schema, request.schema, request.sql, parameters, request.time_zone);
  if (!importer.ok()) return importer.status();
  const auto columns = UsedColumns(client, *importer, request.sql, parameters);
  if (!columns.ok()) return columns.status();
  request.schema = importer->schema();
  Scan scan = client.StartScan(request);
  const auto write = [&](absl::Span<const ColumnView> views, size_t row_count) {
    return views.empty() ? scan.WriteEmptyRows(row_count) : scan.Write(views);
  };
  absl::Status status = batches(
      [&](const ArrowArray& batch) { return SendInSlices(*importer, batch, *columns, write); });
  if (!status.ok()) return status;
  return scan.Finish();
}

// The column types that the request declares, followed by those of the table that it adds rows to.
absl::StatusOr<std::vector<Field>> TypesOfPut(Client& client, const PutRequest& request) {
  std::vector<Field> types(request.schema.begin(), request.schema.end());
  if (request.mode != PutMode::kAppend && request.mode != PutMode::kReplaceRange) return types;
  const absl::StatusOr<std::vector<Table>> tables = client.ListTables();
  if (!tables.ok()) return tables.status();
  const auto table = std::ranges::find(*tables, request.table, &Table::name);
  if (table != tables->end()) types.insert(types.end(), table->schema.begin(), table->schema.end());
  return types;
}

// A table's type must not drop a column's zone, or make one up, unless the request declares it.
absl::Status CheckZones(const ArrowSchema& schema, const ArrowImporter& importer,
                        absl::Span<const Field> declared) {
  for (size_t i = 0; i < importer.schema().size(); ++i) {
    const std::string& name = importer.schema()[i].name;
    const Type type = importer.schema()[i].type;
    const auto own = internal::ReadArrowFormat(*schema.children[i], std::nullopt);
    if (!own.ok() || own->values.kind == internal::ArrowStorage::kNothing ||
        (own->type.id == TypeId::kTimestampTz) == (type.id == TypeId::kTimestampTz) ||
        std::ranges::count(declared, name, &Field::name) > 0) {
      continue;
    }
    return absl::InvalidArgumentError(
        absl::StrCat("column \"", name, "\": it is ", TypeName(own->type), ", but the table's is ",
                     TypeName(type), "; declare it as that to convert it in UTC"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Table> PutBatches(Client& client, PutRequest request, const ArrowSchema& schema,
                                 Batches batches) {
  const absl::StatusOr<std::vector<Field>> types = TypesOfPut(client, request);
  if (!types.ok()) return types.status();
  absl::StatusOr<ArrowImporter> importer = ArrowImporter::Create(schema, *types);
  if (!importer.ok()) return importer.status();
  std::vector<size_t> columns(importer->schema().size());
  std::iota(columns.begin(), columns.end(), 0);
  RETURN_IF_ERROR(CheckColumns(*importer, columns));
  RETURN_IF_ERROR(CheckZones(schema, *importer, request.schema));
  request.schema = importer->schema();
  Put put = client.StartPut(request);
  const auto write = [&](absl::Span<const ColumnView> views, size_t) { return put.Write(views); };
  absl::Status status = batches(
      [&](const ArrowArray& batch) { return SendInSlices(*importer, batch, columns, write); });
  if (!status.ok()) return status;
  return put.Commit();
}

}  // namespace

absl::StatusOr<Result> AggregateArrow(Client& client, const Request& request,
                                      const ArrowSchema& schema, const ArrowArray& batch,
                                      absl::Span<const Field> types) {
  if (!request.columns.empty() || request.row_count) {
    return absl::InvalidArgumentError("with an Arrow batch, the request has no rows of its own");
  }
  const std::vector<Type> parameters =
      request.calls ? TypesOf(request.calls->parameters) : TypesOf(request.parameters);
  absl::StatusOr<ArrowImporter> importer =
      ImporterForSql(schema, types, request.sql, parameters, request.time_zone);
  if (!importer.ok()) return importer.status();
  const auto columns = UsedColumns(client, *importer, request.sql, parameters);
  if (!columns.ok()) return columns.status();
  const absl::StatusOr<std::vector<ColumnView>> views = importer->Import(batch, *columns);
  if (!views.ok()) return views.status();
  // SQL may name columns by their places, so each unused one keeps its place, at a bit a row.
  const std::string no_bits((batch.length + 7) / 8, 0);
  std::vector<ColumnView> all;
  for (const Field& field : importer->schema()) {
    all.emplace_back(field.name, TypeId::kBool, batch.length,
                     ColumnView::Buffers{.values = no_bits.data()});
  }
  for (size_t i = 0; i < columns->size(); ++i) all[(*columns)[i]] = (*views)[i];
  Request whole = request;
  whole.columns = all;
  whole.row_count = batch.length;
  return client.Aggregate(whole);
}

absl::StatusOr<Result> ScanArrow(Client& client, const ScanRequest& request,
                                 ArrowArrayStream* stream) {
  return WithStream<Result>(stream, [&](const ArrowSchema& schema, Batches batches) {
    return ScanBatches(client, request, schema, batches);
  });
}

absl::StatusOr<Result> ScanArrow(Client& client, const ScanRequest& request,
                                 const ArrowSchema& schema, const ArrowArray& batch) {
  return ScanBatches(client, request, schema, [&](BatchSink sink) { return sink(batch); });
}

absl::StatusOr<Table> PutArrow(Client& client, const PutRequest& request,
                               ArrowArrayStream* stream) {
  return WithStream<Table>(stream, [&](const ArrowSchema& schema, Batches batches) {
    return PutBatches(client, request, schema, batches);
  });
}

absl::StatusOr<Table> PutArrow(Client& client, const PutRequest& request, const ArrowSchema& schema,
                               const ArrowArray& batch) {
  return PutBatches(client, request, schema, [&](BatchSink sink) { return sink(batch); });
}

}  // namespace gpuagg
