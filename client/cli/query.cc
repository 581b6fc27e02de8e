#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/commands.h"
#include "client/cli/csv/csv_table.h"
#include "client/cli/session.h"
#include "client/cli/status_macros.h"
#include "client/cli/terminal.h"

namespace gpuagg::cli {
namespace {

std::vector<Value> TextValues(const std::vector<std::string>& texts) {
  std::vector<Value> values;
  values.reserve(texts.size());
  for (const std::string& text : texts) values.push_back(Value::Text(text));
  return values;
}

// An error that other column types would not cure, so that it need not wait for a long read.
bool IsAboutSpelling(const absl::Status& error) {
  return absl::StrContains(error.message(), "syntax error") ||
         absl::StartsWith(error.message(), "column ");
}

// Runs SQL on CSV files, starting again if a late row corrects the guess at a type.
class FileQuery {
 public:
  FileQuery(Client& client, CsvTable& table, const QueryOptions& options)
      : client_(client), table_(table), options_(options) {}

  absl::StatusOr<Result> Run() {
    absl::StatusOr<std::optional<Result>> result = std::nullopt;
    // Each restart settles every column in use, so there is at most one.
    while (result.ok() && !result->has_value()) result = Attempt();
    for (const std::string& note : table_.Notes(columns_)) PrintDiagnostic("note", note);
    if (!result.ok()) return result.status();
    return result->value();
  }

 private:
  // Gives no result if it must be repeated.
  absl::StatusOr<std::optional<Result>> Attempt() {
    ASSIGN_OR_RETURN(const Description description, Plan());
    columns_ = description.used_columns;
    if (description.parameters.size() != options_.parameters.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the SQL takes ", description.parameters.size(),
                       description.parameters.size() == 1 ? " parameter" : " parameters",
                       ", but --param gives ", options_.parameters.size()));
    }
    Scan scan = client_.StartScan(
        {.sql = options_.sql, .schema = schema_, .parameters = TextValues(options_.parameters)});
    const absl::StatusOr<bool> complete =
        table_.Read(schema_, columns_, [&](absl::Span<const ColumnView> batch, size_t rows) {
          return batch.empty() ? scan.WriteEmptyRows(rows) : scan.Write(batch);
        });
    if (absl::IsOutOfRange(complete.status())) {
      // Integers may overflow where the floats that they turn out to be would not.
      RETURN_IF_ERROR(table_.Settle(columns_));
      if (SchemaHasChanged()) return std::nullopt;
    }
    if (!complete.ok()) return complete.status();
    if (!*complete) return std::nullopt;
    return scan.Finish();
  }

  absl::StatusOr<Description> Plan() {
    absl::StatusOr<Description> first = Describe(TypeId::kInt8);
    const bool is_about_sql =
        absl::IsInvalidArgument(first.status()) || absl::IsUnimplemented(first.status());
    if (!is_about_sql || IsAboutSpelling(first.status())) return first;

    // The sample may have been too short to show a type that the SQL relies on.
    columns_ = MentionedColumns();
    RETURN_IF_ERROR(table_.Settle(columns_));
    first = Describe(TypeId::kInt8);
    // A column of NULLs is of whatever type suits.
    for (const TypeId type : {TypeId::kText, TypeId::kTimestamp, TypeId::kBool}) {
      if (first.ok()) break;
      if (absl::StatusOr<Description> other = Describe(type); other.ok()) return other;
    }
    return first;
  }

  absl::StatusOr<Description> Describe(Type type_of_nulls) {
    type_of_nulls_ = type_of_nulls;
    schema_ = table_.Schema(type_of_nulls);
    return client_.Describe({.sql = options_.sql, .schema = schema_});
  }

  bool SchemaHasChanged() const {
    return !std::ranges::equal(schema_, table_.Schema(type_of_nulls_), {}, &Field::type,
                               &Field::type);
  }

  // At least the columns that the SQL names.
  std::vector<size_t> MentionedColumns() const {
    const std::string sql = absl::AsciiStrToLower(options_.sql);
    const auto in_word = [&](size_t at) {
      return at < sql.size() && (absl::ascii_isalnum(sql[at]) || sql[at] == '_');
    };
    std::vector<size_t> columns;
    for (size_t i = 0; i < schema_.size(); ++i) {
      const std::string name =
          absl::StrReplaceAll(absl::AsciiStrToLower(schema_[i].name), {{"\"", "\"\""}});
      size_t at = sql.find(name);
      while (at != std::string::npos && (in_word(at - 1) || in_word(at + name.size()))) {
        at = sql.find(name, at + 1);
      }
      if (at != std::string::npos) columns.push_back(i);
    }
    return columns;
  }

  Client& client_;
  CsvTable& table_;
  const QueryOptions& options_;
  Type type_of_nulls_;
  std::vector<Field> schema_;
  std::vector<size_t> columns_;
};

absl::Status Print(const absl::StatusOr<Result>& result, const std::string& sql, Format format) {
  if (const int position = SqlPosition(result.status()); position > 0) {
    return {result.status().code(),
            absl::StrCat(result.status().message(), "\n", PointAt(sql, position))};
  }
  RETURN_IF_ERROR(result.status());
  std::vector<ColumnView> columns;
  columns.reserve(result->column_count());
  for (size_t i = 0; i < result->column_count(); ++i) columns.push_back(result->column(i));
  return PrintRows(columns, result->row_count(), format);
}

absl::Status QueryServersTable(const CommonOptions& common, const QueryOptions& options) {
  if (const CsvOptions& csv = options.csv;
      csv.delimiter || !csv.types.empty() || !csv.null_markers.empty()) {
    return absl::InvalidArgumentError(
        "--type, --null and --delimiter are about files, and none is named");
  }
  absl::Status status =
      WithServer(common.server, Fallback::kDefaultAddress, [&](const ClientOptions& server) {
        return Print(Client(server).Aggregate(
                         {.sql = options.sql, .parameters = TextValues(options.parameters)}),
                     options.sql, common.format);
      });
  if (!absl::IsUnavailable(status) && !absl::IsNotFound(status)) return status;
  return {status.code(),
          absl::StrCat(status.message(),
                       "\nTo query a file, name it after the SQL; - is standard input.")};
}

}  // namespace

absl::Status RunQuery(const CommonOptions& common, const QueryOptions& options) {
  if (options.files.empty()) return QueryServersTable(common, options);
  CsvTable table(options.files, options.csv);
  RETURN_IF_ERROR(table.Open());
  return WithServer(common.server, Fallback::kSmallPrivateServer, [&](const ClientOptions& server) {
    Client client(server);
    return Print(FileQuery(client, table, options).Run(), options.sql, common.format);
  });
}

}  // namespace gpuagg::cli
