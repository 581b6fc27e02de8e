#include "client/cli/csv/csv_table.h"

#include <algorithm>
#include <set>

#include "client/cli/base/names.h"
#include "client/cli/base/terminal.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kSampleBytes = size_t{1} << 20;
constexpr size_t kBatchBytes = size_t{2} << 20;  // of values, and again of text
// A batch ends after this much of the files, so that the progress bar moves with few columns too.
constexpr size_t kMaxBatchSourceBytes = size_t{32} << 20;
constexpr uint64_t kRowsBetweenProgress = 4096;

// Says why a field is no value of the column's type.
std::string WhyNotOfType(std::string_view text, const Conversion& conversion,
                         const ColumnProfile& profile) {
  const auto& [type, notation, may_round] = conversion;
  const std::string value = Quoted(text);
  if (type.id == TypeId::kText) {
    return value +
           (text.find('\0') != text.npos
                ? " holds a zero byte, which text cannot; if the file is UTF-16, give --encoding"
                : " is not UTF-8 text; give the file's --encoding, such as windows-1252");
  }
  if (!may_round && ColumnBuilder("", {type, notation}, 1).SetValue(0, Trim(text)) != 0) {
    return value + " does not fit the table's " + TypeName(type) + " exactly; give " +
           profile.Flag(TypeName(type)) + " to convert it anyway";
  }
  const WrittenNumber number = ScanNumber(Trim(text), notation);
  const bool is_finite = number.traits != 0 && !IsLetter(number.body[0]);
  if (!IsNumberType(type) || !is_finite || (type.id <= TypeId::kInt8 && !number.is_whole)) {
    return "invalid input syntax for type " + TypeName(type) + ": " + value +
           "; give another --type, or --null if it stands for NULL";
  }
  return (type.id == TypeId::kNumeric ? "numeric field overflow: " : "") + value +
         " is out of range for type " + TypeName(type);
}

}  // namespace

CsvTable::CsvTable(const std::vector<std::string>& paths, CsvOptions options)
    : options_(std::move(options)),
      reader_(paths, options_),
      progress_(reader_.TotalBytes()),
      file_{Notation::Of(options_), options_.may_sort} {}

absl::Status CsvTable::Open() {
  RETURN_IF_ERROR(reader_.Rewind());
  for (const std::string& name : names()) {
    all_columns_.push_back(profiles_.size());
    profiles_.emplace_back(name, file_);
  }
  for (const auto& [name, type, enum_type] : options_.types) {
    const std::optional<size_t> column = FindName(names(), name);
    if (!column) {
      return Refusal("--type names the column ", Quoted(name), ", which the input does not have\n",
                     SuggestColumn(name, names()));
    }
    Declare(*column, {name, type, enum_type}, /*by_user=*/true);
  }
  size_t bytes = 0;
  absl::Status status = ProfileRows(
      all_columns_, [&] { return (bytes += reader_.record().text().size()) >= kSampleBytes; });
  for (const auto& file : reader_.files()) file_.has_commas &= file.layout.dialect.delimiter == ',';
  for (const ColumnProfile& profile : profiles_) {
    const Traits traits = profile.traits() & ~kNullTraits;
    if ((traits & ~kNumberTraits) == 0 || (traits & ~kDateTraits) == 0) file_.traits |= traits;
  }
  return status;
}

void CsvTable::Declare(size_t column, const Field& field, bool by_user) {
  if (field.type.id <= TypeId::kText && field.enum_type.labels.empty()) {
    return profiles_[column].Declare(field.type, by_user);
  }
  read_by_server_[column] = {names()[column], field.type, field.enum_type};
  profiles_[column].Declare(TypeId::kText, /*by_user=*/true);
}

absl::Status CsvTable::ProfileRest() {
  reader_.StopSpooling();
  return ProfileRows(all_columns_, [] { return false; });
}

absl::Status CsvTable::SettleTypes(Columns columns) {
  std::vector<size_t> undeclared(columns.begin(), columns.end());
  std::erase_if(undeclared, [&](size_t i) { return profiles_[i].is_declared(); });
  return Settle(undeclared, /*rewinds=*/true);
}

absl::Status CsvTable::Settle(Columns columns, bool rewinds) {
  const auto is_done = [&] {
    return std::ranges::none_of(columns, [&](size_t i) { return profiles_[i].may_change(); });
  };
  if (is_done()) return absl::OkStatus();
  if (rewinds) RETURN_IF_ERROR(reader_.Rewind());
  return ProfileRows(columns, is_done);
}

absl::Status CsvTable::ProfileRows(Columns columns, absl::FunctionRef<bool()> is_done) {
  while (reader_.Next()) {
    for (const size_t i : columns) ProfileField(i);
    if (is_done()) return absl::OkStatus();
    if (reader_.row_count() % kRowsBetweenProgress == 0) progress_.Show(reader_.bytes_read());
  }
  RETURN_IF_ERROR(reader_.status());
  for (const size_t i : columns) profiles_[i].MarkComplete();
  return absl::OkStatus();
}

// `text` is the field's, with or without its padding.
inline bool CsvTable::IsNull(const CsvField& field, std::string_view text) const {
  const auto marks = [&](const std::string& marker) {
    return marker == field.raw || (!marker.empty() && marker == Trim(field.raw));
  };
  return (text.empty() && !field.quoted) ||
         (!options_.null_markers.empty() && std::ranges::any_of(options_.null_markers, marks));
}

void CsvTable::ProfileField(size_t column) {
  ColumnProfile& profile = profiles_[column];
  const CsvField& field = reader_.field(column);
  const std::string_view text = Trim(field.raw);
  if (profile.is_complete() || IsNull(field, text)) return;
  const Traits traits = profile.Classify(text, field.quoted);
  if (profile.IsNew(traits))
    profile.Add(traits, Trim(reader_.Text(column)), reader_.Locate(column));
}

std::vector<Field> CsvTable::Schema(bool for_load) const {
  std::vector<Field> schema(profiles_.size());
  for (const size_t i : all_columns_) {
    const bool is_null = profiles_[i].traits() == 0 && !profiles_[i].is_declared();
    schema[i] = {names()[i], for_load && is_null ? Type(TypeId::kText) : profiles_[i].Types()[0]};
  }
  for (const auto& [column, field] : read_by_server_) schema[column] = field;
  return schema;
}

absl::Status CsvTable::CheckHeader(Columns named, bool shows_names) const {
  const Layout& layout = reader_.files()[0].layout;
  bool is_clear = layout.evidence == HeaderEvidence::kClear ||
                  (layout.evidence == HeaderEvidence::kNone && layout.has_header && shows_names);
  for (size_t i = 0; i < std::min(layout.is_filled.size(), profiles_.size()); ++i) {
    is_clear |= layout.is_filled[i] &&
                (profiles_[i].has_users_type() || std::ranges::binary_search(named, i));
  }
  return is_clear ? absl::OkStatus() : reader_.UnclearHeader(0);
}

bool CsvTable::AddTraits(size_t column, Traits traits, const Conversion& conversion) {
  ColumnProfile& profile = profiles_[column];
  const bool may_change = profile.may_change();
  profile.Add(traits, Trim(reader_.Text(column)), reader_.Locate(column));
  Notation notation = profile.InferNotation();
  // A value that could be read in only one way has been read rightly, whatever the mark was.
  if ((profile.traits() & kAmbiguousMark) == 0)
    notation.decimal_mark = conversion.notation.decimal_mark;
  return profile.Check(conversion.type).ok() &&
         (!may_change ||
          (notation == conversion.notation && profile.Types()[0] == conversion.type));
}

inline bool CsvTable::SetValue(size_t column, size_t row, ColumnBuilder& out) {
  const CsvField& field = reader_.field(column);
  const std::string_view text = Trim(field.raw);
  if (IsNull(field, text)) {
    out.SetNull(row);
    return true;
  }
  Traits traits = text.empty() ? 0 : out.SetValue(row, text);
  const ColumnProfile& profile = profiles_[column];
  if (traits == 0) [[unlikely]] {
    traits = TraitsOf(text, file_.notation);
    const bool is_nan = traits == kIsNan && !IsNumberType(out.conversion().type);
    if ((traits & kNullTraits) == 0 && !is_nan) return false;
    out.SetNull(row);
  }
  return !profile.IsNew(traits) || !profile.may_change() ||
         AddTraits(column, traits, out.conversion());
}

inline bool CsvTable::SetText(size_t column, size_t row, ColumnBuilder& out) {
  const CsvField& field = reader_.field(column);
  const ColumnProfile& profile = profiles_[column];
  std::string_view text = reader_.Text(column);
  const std::string_view bare = Trim(text);
  if (bare.size() != text.size() && !field.quoted) [[unlikely]] {
    if (options_.trims.value_or(reader_.layout().is_padded || !profile.has_users_type()))
      text = bare;
  }
  // \N is how MySQL, PostgreSQL and Hive write NULL.
  if (IsNull(field, text) || (text == "\\N" && !field.quoted && file_.notation.has_usual_nulls)) {
    out.SetNull(row);
    return true;
  }
  if (!IsValidText(text)) return false;
  out.SetText(row, text);
  Traits traits = profile.TextTraits(bare, field.quoted);
  if (profile.may_change()) traits |= TraitsOf(bare, file_.notation);
  return !profile.IsNew(traits) || AddTraits(column, traits, out.conversion());
}

absl::Status CsvTable::CheckWorthRereading(size_t column, const Conversion& conversion) {
  ProfileField(column);
  const ColumnProfile& profile = profiles_[column];
  const std::string_view text = reader_.Text(column);
  const bool is_text = conversion.type.id == TypeId::kText;
  const absl::Status check = profile.Check(conversion.type);
  if (is_text && !profile.may_change()) RETURN_IF_ERROR(check);
  if (!profile.is_complete() && (!is_text || IsValidText(text))) {
    if (!profile.is_declared()) return absl::OkStatus();
    // A declared type stays, so only another notation can help.
    if (!check.ok() || profile.InferNotation() != conversion.notation) {
      if (reader_.can_rewind()) return absl::OkStatus();
      RETURN_IF_ERROR(check);
      return Refusal(reader_.Locate(column), ": ", Quoted(text), " is written otherwise than the ",
                     "first rows suggested; give --decimal or --date-order");
    }
  }
  return Refusal(reader_.Locate(column), ": ", WhyNotOfType(text, conversion, profile));
}

absl::StatusOr<bool> CsvTable::Read(const std::vector<Field>& schema, Columns columns, Sink sink) {
  const std::multiset<std::string_view> all_names(names().begin(), names().end());
  const size_t max_rows = kBatchBytes / sizeof(int64_t) / std::max<size_t>(columns.size(), 1);
  std::vector<ColumnBuilder> batch;
  bool may_reread = false;
  for (const size_t i : columns) {
    const ColumnProfile& profile = profiles_[i];
    // A batch's columns are told apart by name.
    if (all_names.count(names()[i]) > 1) {
      return Refusal("more than one column is named ", Quoted(names()[i]),
                     "; --names gives them others");
    }
    const Type type = read_by_server_.contains(i) ? TypeId::kText : schema[i].type;
    if (absl::Status check = profile.Check(type); !check.ok()) {
      const bool stays_text = profile.CheckValues().ok() && !profile.WhyText().empty();
      if (stays_text || !profile.may_change()) return check;
      RETURN_IF_ERROR(Settle(columns, /*rewinds=*/true));  // a later row may remove the ambiguity
      return false;
    }
    const bool may_round = !profile.is_declared() || profile.has_users_type();
    batch.emplace_back(schema[i].name, Conversion{type, profile.InferNotation(), may_round},
                       max_rows);
    may_reread |= profile.may_change() && !profile.is_declared();
  }
  RETURN_IF_ERROR(reader_.Rewind());
  if (!may_reread) reader_.StopSpooling();

  size_t rows = 0;
  size_t text_bytes = 0;
  size_t source_bytes = 0;
  const auto flush = [&] {
    std::vector<ColumnView> views;
    views.reserve(batch.size());
    for (const ColumnBuilder& column : batch) views.push_back(column.View(rows));
    absl::Status status = sink(views, rows);
    std::ranges::for_each(batch, &ColumnBuilder::Clear);
    rows = text_bytes = source_bytes = 0;
    progress_.Show(reader_.bytes_read());
    return status;
  };
  while (reader_.Next()) {
    for (size_t slot = 0; slot < columns.size(); ++slot) {
      const size_t i = columns[slot];
      ColumnBuilder& out = batch[slot];
      if (out.is_text()) text_bytes += reader_.field(i).raw.size();
      if (!(out.is_text() ? SetText(i, rows, out) : SetValue(i, rows, out))) [[unlikely]] {
        RETURN_IF_ERROR(CheckWorthRereading(i, out.conversion()));
        for (const size_t later : columns.subspan(slot + 1)) ProfileField(later);
        RETURN_IF_ERROR(Settle(columns, /*rewinds=*/false));
        return false;
      }
    }
    source_bytes += reader_.record().text().size();
    if (++rows == max_rows || text_bytes >= kBatchBytes || source_bytes >= kMaxBatchSourceBytes) {
      RETURN_IF_ERROR(flush());
    }
  }
  RETURN_IF_ERROR(reader_.status());
  if (reader_.has_presumed_total()) return false;
  for (const size_t i : columns) profiles_[i].MarkComplete();
  if (rows > 0) RETURN_IF_ERROR(flush());
  return true;
}

void CsvTable::PrintNotes(Columns text_columns) {
  progress_.Hide();
  for (const std::string& note : reader_.Notes()) PrintDiagnostic("note", note);
  for (const size_t i : text_columns) {
    const std::string cause = profiles_[i].WhyText();
    if (!cause.empty()) PrintDiagnostic("note", cause + "; --type overrides that");
  }
}

}  // namespace gpuagg::cli
