#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/csv/looks.h"
#include "gpuagg/types.h"

namespace gpuagg::cli {

// What is known of the files besides the fields of one column.
struct GuessContext {
  // From the flags.
  Notation notation;
  // Of the sample's columns of numbers and dates, together.
  Looks sample_looks = 0;
  // Commas part the fields of every file.
  bool has_commas = true;
};

// How a column's fields become values.
struct Reading {
  Type type;
  Notation notation;
  // Otherwise a value that the type would round or cut is no value of the type.
  bool may_round = true;
};

// A --type flag, as it would be typed in a shell, for the column of `CsvReader::Locate`'s result.
std::string TypeFlag(std::string_view place, const std::string& type);

// What the fields seen so far say of one column.
class TypeGuess {
 public:
  // The user's type, or a table's. Only the notation is then guessed.
  void Declare(Type type, bool by_user) {
    declared_ = type;
    is_users_type_ |= by_user;
  }
  bool is_users_type() const { return is_users_type_; }
  const std::optional<Type>& declared() const { return declared_; }

  Looks looks() const { return looks_; }
  bool IsNews(Looks looks) const { return (looks & ~looks_) != 0; }

  // `place` is where the field is.
  void Add(Looks looks, std::string_view field, const std::string& place);
  // Keeps a rough count of the fields that are numbers or dates, and those that are not.
  void Count(Looks looks, std::string_view text);
  bool has_full_count() const;

  // No further field can change the reading.
  bool is_settled() const;

  // The types that hold every field, the likeliest first. A column of NULLs has many.
  std::vector<Type> Types(const GuessContext& context) const;
  Notation NotationIn(const GuessContext& context) const;

  // An error if the column can be read in more than one way, or is text only for a few bad values.
  absl::Status Doubt(const GuessContext& context) const;

  // An error if the column is text, but holds mostly numbers or dates, which text sorts wrongly.
  absl::Status OrderDoubt() const;
  // Whether most fields are text made of digits and separators, such as 9:05 or 12/2023.
  bool is_digit_groups() const {
    return !declared_ && 2 * digit_groups_count_ > value_count_ + other_count_;
  }
  // Whether this field of such a column may be out of order among the others, as text.
  bool MaySortWrongly(std::string_view text) const;
  // The field that keeps it from being anything but text; or empty.
  std::string WhyText() const;
  // The notation, and the words for NULL, where they are not the plain ones.
  std::string Form(Type type, const GuessContext& context) const;
  // The first value; or empty.
  std::string Example() const;

 private:
  // A field that showed something new.
  struct Sighting {
    Looks looks;
    std::string place;
    std::string text;
  };

  bool Has(Looks looks) const { return (looks_ & looks) != 0; }
  bool HasOnly(Looks looks) const { return (looks_ & ~(looks | kNullLooks)) == 0; }
  const Sighting* First(Looks looks) const;
  // The first such field, with its place.
  std::string Show(Looks looks) const;
  std::string Flag(const std::string& type) const { return TypeFlag(sightings_[0].place, type); }

  // Empty where it matters and cannot be told.
  std::optional<char> DecimalMark(const GuessContext& context) const;
  std::optional<DateOrder> Order(const GuessContext& context) const;
  absl::Status NumberDoubt(const GuessContext& context) const;
  absl::Status DateDoubt(const GuessContext& context) const;

  std::optional<Type> declared_;
  bool is_users_type_ = false;
  Looks looks_ = 0;
  // A bit for each length among the counted fields.
  uint64_t lengths_ = 0;
  uint32_t value_count_ = 0;
  uint32_t other_count_ = 0;
  uint32_t digit_groups_count_ = 0;
  std::string first_digit_groups_;
  std::vector<Sighting> sightings_;
};

bool IsNumberType(Type type);
bool IsDateType(Type type);

}  // namespace gpuagg::cli
