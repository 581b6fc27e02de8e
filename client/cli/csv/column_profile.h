#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/csv/traits.h"

namespace gpuagg::cli {

// What is known of the files besides the fields of one column.
struct FileProfile {
  Notation notation;       // from the flags
  bool may_sort = true;    // the SQL may compare values by their order
  Traits traits = 0;       // of the sample's columns of numbers and dates, together
  bool has_commas = true;  // commas part the fields of every file
};

// The traits of a column's fields so far, and the type and notation that follow from them.
class ColumnProfile {
 public:
  // REQUIRES: `file` outlives the profile.
  ColumnProfile(std::string name, const FileProfile& file) : name_(std::move(name)), file_(file) {}

  // Sets the type, to that of --type or of a table. Only the notation is then inferred.
  void Declare(Type type, bool by_user) {
    declared_ = type;
    has_users_type_ |= by_user;
  }
  bool is_declared() const { return declared_.has_value(); }
  bool has_users_type() const { return has_users_type_; }

  // Gives all the traits of a field without surrounding spaces, and counts it if it is among the
  // first 1,000.
  Traits Classify(std::string_view text, bool is_quoted);
  // Gives only the traits that matter in a column that is known to be text.
  Traits TextTraits(std::string_view text, bool is_quoted) const {
    if (MayMeanNull(text) && !is_quoted && file_.notation.has_usual_nulls) return kMayMeanNull;
    return checks_order_ && MaySortWrongly(text) ? Traits{kMaySortWrongly} : 0;
  }
  Traits traits() const { return traits_; }
  bool IsNew(Traits traits) const { return (traits & ~traits_) != 0; }
  // Records a field with new traits. `place` names its file, line and column.
  void Add(Traits traits, std::string_view text, std::string place);

  void MarkComplete() { is_complete_ = true; }
  // Whether the profile has seen every row.
  bool is_complete() const { return is_complete_; }
  // Whether a row that it has not seen could change the type or the notation.
  bool may_change() const { return !is_complete_ && !IsSettled(); }

  // The types that hold every field, the likeliest first. A column of NULLs has many.
  std::vector<Type> Types() const;
  Notation InferNotation() const;

  // Fails if the values can be read in more than one way, or are text only for a few bad ones.
  absl::Status CheckValues() const;
  // Like CheckValues, and for text also fails if it may hold NULLs or may sort wrongly.
  absl::Status Check(Type type) const;

  // Shows the field that keeps the column from being anything but text. Empty if none does.
  std::string WhyText() const;
  // Names the notation and the word for NULL, where they are not the plain ones.
  std::string Form(Type type) const;
  std::string FirstValue() const { return First(~kNullTraits).text; }
  // The --type flag for this column, as it would be typed in a shell.
  std::string Flag(const std::string& type) const;

 private:
  // The first field that had some trait.
  struct Example {
    Traits traits = 0;
    std::string place;
    std::string text;
  };

  bool Has(Traits traits) const { return (traits_ & traits) != 0; }
  bool HasOnly(Traits traits) const { return (traits_ & ~(traits | kNullTraits)) == 0; }
  bool IsSettled() const {
    if (declared_) return !IsNumberType(*declared_) && !IsDateType(*declared_);
    return Has(kIsText | kIsCode | kHasUnit);
  }
  bool MaySortWrongly(std::string_view text) const;
  Example First(Traits traits) const;
  // The place and text of the first field with one of these traits.
  std::string Show(Traits traits) const;
  // Each is empty where it matters and cannot be told.
  std::optional<char> DecimalMark() const;
  std::optional<DateOrder> Order() const;
  absl::Status CheckNumbers() const;
  absl::Status CheckDates() const;

  const std::string name_;
  const FileProfile& file_;
  std::optional<Type> declared_;
  bool has_users_type_ = false;
  bool is_complete_ = false;
  Traits traits_ = 0;
  std::vector<Example> examples_;

  // The rest is about the first 1,000 fields that are not NULL.
  uint32_t count_ = 0;
  uint32_t value_count_ = 0;         // numbers, dates and booleans
  uint32_t digit_groups_count_ = 0;  // text of digits and separators, such as 9:05 or 12/2023
  uint64_t lengths_ = 0;             // a bit for each length
  std::string first_digit_groups_;
  bool checks_order_ = false;  // most are digit groups, and the SQL may sort
};

}  // namespace gpuagg::cli
