#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "gpuagg/client.h"
#include "tests/server/exec/support/ways.h"

// For the tests of look-up tables. The *items* are rows whose text columns have large dictionaries.
// A query is a Form, such as a count of each value, around a Function of those columns. Each has a
// plain computation, which gives the answer to expect.

namespace gpuagg::test::items {

using Outcome = absl::StatusOr<Result>;
using Text = std::optional<std::string>;
using Datum = std::variant<std::monostate, int64_t, std::string>;

inline constexpr int32_t kRows = 100'000;
inline constexpr int32_t kTenants = 499;
// The codes of the rows from here on are NULL for a few zones.
inline constexpr int32_t kFirstNull = 20'000;

struct Item {
  int32_t id;
  Text code;
  Text note;
  int32_t tenant() const { return id % kTenants; }
};
using Items = std::vector<Item>;

// A code is two letters and a number. Most are in one row, and a few in many.
Items MakeItems(int32_t first, int32_t count, uint32_t seed);
// kRows items, whose ids are their positions.
const Items& All();
Items Slice(RowRange rows);
// The FROM and WHERE of those rows, in a table named "items".
std::string From(RowRange rows);
// Across two chunks, all NULL, at the table's end, and none.
inline constexpr RowRange kFewRows[] = {
    {29'900, 300}, {kFirstNull + 1500, 200}, {kRows - 70, 70}, {50'000, 0}};

// A server with chunks of 30,000 rows, which the tests share.
Client& client();
std::vector<Column> ColumnsOf(const Items& items);
void StoreItems(Client& client, const char* name, const Items& items,
                PutMode mode = PutMode::kReplace);

std::string ToString(const Datum& datum);

struct Function {
  std::string sql;
  std::function<Datum(const Item&)> plain;
};

// A function that is NULL where the code is.
Function OfCode(std::string sql, const std::function<Datum(const std::string&)>& plain);
extern const Function kUpper;
extern const Function kNumber;
// They give numbers and texts, alone and in a domain with other columns and constants.
std::vector<Function> Functions();

// A query of a function's values. In its SQL, @ is the function and # is FROM and WHERE.
struct Form {
  std::string Sql(const Function& function, std::string_view from) const;
  Lines Answer(const Function& function, const Items& items) const;

  const char* sql;
  Lines (*plain)(const std::vector<Datum>& values);
};

Lines Counts(const std::vector<Datum>& values);
Lines Extremes(const std::vector<Datum>& values);
Lines Each(const std::vector<Datum>& values);
Lines FirstThree(const std::vector<Datum>& values);

inline constexpr Form kCounts{"SELECT @, count(*) # GROUP BY 1 ORDER BY 1 NULLS FIRST", Counts};
inline constexpr Form kExtremes{"SELECT min(@), max(@), count(@) #", Extremes};
inline constexpr Form kForms[] = {kCounts,
                                  kExtremes,
                                  {"SELECT @ #", Each},
                                  {"SELECT @ # ORDER BY 1 NULLS FIRST LIMIT 3", FirstThree}};
// A distinct count of a numeric of two words is never staged, and never shares a scan.
inline constexpr Form kDedicatedForms[] = {
    {"SELECT @, count(*) # GROUP BY 1 HAVING count(DISTINCT id::numeric(30)) > 0 "
     "ORDER BY 1 NULLS FIRST",
     Counts},
    {"SELECT min(@), max(@), count(@) # HAVING count(DISTINCT id::numeric(30)) >= 0", Extremes}};

}  // namespace gpuagg::test::items
