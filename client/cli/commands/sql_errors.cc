#include "client/cli/commands/sql_errors.h"

#include <string_view>

#include "absl/strings/ascii.h"
#include "client/cli/base/ascii.h"
#include "client/cli/base/names.h"
#include "client/cli/base/terminal.h"
#include "gpuagg/result.h"

namespace gpuagg::cli {
namespace {

// SQLSTATEs, under PostgreSQL's names for them.
constexpr char kSyntaxError[] = "42601";
constexpr char kAmbiguousColumn[] = "42702";
constexpr char kUndefinedColumn[] = "42703";
constexpr char kAmbiguousFunction[] = "42725";
constexpr char kGroupingError[] = "42803";
constexpr char kDatatypeMismatch[] = "42804";
constexpr char kCannotCoerce[] = "42846";
constexpr char kUndefinedFunction[] = "42883";

// Returns the column's name in the reference that `sql` starts with, such as x, t.x or t."x y".
std::string LeadingColumnName(std::string_view sql) {
  std::string name;
  bool is_quoted = false;
  for (size_t i = 0; i < sql.size(); ++i) {
    const char byte = sql[i];
    if (byte == '"') {
      is_quoted = !is_quoted;
      if (is_quoted && i > 0 && sql[i - 1] == '"') name += '"';
    } else if (is_quoted || absl::ascii_isalnum(byte) || !absl::ascii_isascii(byte) ||
               byte == '_' || byte == '$') {
      name += byte;
    } else if (byte == '.') {
      name.clear();
    } else {
      break;
    }
  }
  return name;
}

}  // namespace

bool IsUndefinedColumn(const absl::Status& error) { return SqlState(error) == kUndefinedColumn; }

bool IsTypeMismatch(const absl::Status& error) {
  return IsAnyOf(SqlState(error),
                 {kAmbiguousFunction, kDatatypeMismatch, kCannotCoerce, kUndefinedFunction});
}

bool MayBeAboutTypes(const absl::Status& error) {
  return (absl::IsInvalidArgument(error) || absl::IsUnimplemented(error) ||
          absl::IsOutOfRange(error)) &&
         !IsAnyOf(SqlState(error),
                  {kSyntaxError, kAmbiguousColumn, kUndefinedColumn, kGroupingError});
}

absl::Status WithSqlContext(const absl::Status& error, const std::string& sql,
                            const std::vector<std::string>& names) {
  const int position = SqlPosition(error);
  if (position == 0) return error;
  std::string lines = PointAt(sql, position);
  if (IsUndefinedColumn(error) && !names.empty()) {
    const std::string wanted = LeadingColumnName(sql.substr(OffsetOfCharacter(sql, position - 1)));
    lines += '\n' + SuggestColumn(wanted, names);
  }
  return WithLine(error, lines);
}

}  // namespace gpuagg::cli
