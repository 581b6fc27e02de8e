#include "client/cpp/src/arrow/column_uses.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace gpuagg::internal {
namespace {

constexpr size_t kNone = std::string_view::npos;

// Sets of tokens for Token::Is(). Each token has a space on both sides.
constexpr char kClauses[] = " select from where group having order limit offset fetch ";
constexpr char kStarts[] = " select distinct by , ( where having and or not when ";
constexpr char kEquality[] = " = <> != ";
constexpr char kComparison[] = " = <> != < <= > >= ";

struct Token {
  bool Is(std::string_view list) const {
    return !is_quoted && list.find(' ' + text + ' ') != kNone;
  }
  bool EndsItem() const { return text.empty() || Is(kClauses) || Is(" ; , ) as asc desc nulls "); }
  bool EndsOperand() const { return EndsItem() || Is(" and or then "); }

  // In lower case, and a name without its quotes. Empty outside the SQL.
  std::string text;
  bool is_quoted = false;
  std::string clause;
  // How many brackets are open.
  int depth = 0;
};

bool IsWordByte(char byte) {
  return absl::ascii_isalnum(byte) || byte == '_' || byte == '$' || !absl::ascii_isascii(byte);
}

size_t FirstTokenBytes(std::string_view sql) {
  if (sql.starts_with("--")) return sql.find_first_of("\r\n");
  if (sql.starts_with("/*")) return std::min(sql.find("*/", 2), sql.size()) + 2;
  size_t end = 0;
  if (sql[0] == '\'' || sql[0] == '"') {
    while (end < sql.size() && sql[end] == sql[0])
      end = std::min(sql.find(sql[0], end + 1), sql.size()) + 1;
    return end;
  }
  if (absl::ascii_isdigit(sql[0])) return sql.find_first_not_of("0123456789.");
  for (const char* pair : {"::", "<=", ">=", "<>", "!="}) {
    if (sql.starts_with(pair)) return 2;
  }
  return std::max<size_t>(std::ranges::find_if_not(sql, IsWordByte) - sql.begin(), 1);
}

// Whether it is a literal whose time of day has an offset from UTC.
bool HasOffset(std::string_view token) {
  return token.starts_with('\'') && token.find_first_of("+-zu", token.find(':')) != kNone;
}

// The tokens of a SELECT, with tests of how it uses a column.
class Select {
 public:
  // The indexes of the tokens before and after a mention of a column, or a *.
  using Use = std::pair<int, int>;

  explicit Select(std::string_view sql) {
    const std::string lower = absl::AsciiStrToLower(std::string(sql));
    for (std::string_view rest = lower; !rest.empty();) {
      const std::string_view text = rest.substr(0, FirstTokenBytes(rest));
      rest.remove_prefix(text.size());
      if (text.starts_with("/*")) {
        is_opaque_ |= text.find("/*", 2) != kNone;
      } else if (!absl::ascii_isspace(text[0]) && !text.starts_with("--")) {
        Add(text);
      }
    }
  }

  // Whether every use of the column passes the test.
  template <typename Test>
  bool AllUses(const std::string& column, Test test) const {
    const std::string name = absl::AsciiStrToLower(column);
    // PostgreSQL cuts a long name short, and a quote in a name is doubled.
    if (is_opaque_ || name.size() > 60 || name.find('"') != kNone) return false;
    for (int i = 0; i < std::ssize(tokens_); ++i) {
      const int before = At(i - 1).Is(" . ") ? i - 3 : i - 1;
      const bool is_star = At(i).Is(" * ") && At(before).Is(" select distinct all , ");
      const bool is_other = At(i + 1).Is(" ( . ") || At(i - 1).Is(" as ") || At(i).Is(kClauses) ||
                            At(i).clause == "from";
      if ((is_star || (At(i).text == name && !is_other)) && !test(Use{before, i + 1})) return false;
    }
    return true;
  }

  bool IgnoresOrder(Use use) const {
    auto& [before, after] = use;
    // coalesce may return the column's value, so the use of its result is tested.
    while (At(before).Is(" ( , ") && At(after).Is(" , ) ") && At(before).depth > 0) {
      const int depth = At(before).depth;
      Use call = use;
      while (At(call.first).depth >= depth) --call.first;
      while (At(call.second).depth >= depth) ++call.second;
      if (!At(call.first).Is(" coalesce ")) break;
      use = {call.first - 1, call.second + 1};
    }
    if (IsItem(use, "select")) return !IsSortKey(use);
    return IsItem(use, "group") || IsNullTest(use) ||
           FunctionOf(use).Is(" count sum avg cast lower upper length ") ||
           At(after).Is(kEquality) || At(after).Is(" :: ") ||
           At(At(after).Is(" not ") ? after + 1 : after).Is(" in like ilike ") ||
           (At(before).Is(kEquality) && At(after).EndsOperand()) ||
           (At(before).Is(" case ") && At(after).Is(" when "));
  }

  bool IgnoresZone(Use use, const std::vector<std::string>& instants) const {
    auto& [before, after] = use;
    // These aggregates return one of the column's values, so the use of their result is tested.
    if (FunctionOf(use).Is(" min max ")) {
      use = {before - (At(before).Is(" distinct ") ? 3 : 2), after + 1};
    } else if (At(before - 8).Is(" percentile_disc ") && At(before).Is(" by ") &&
               At(after).Is(" ) ")) {
      use = {before - 9, after + 1};
    }
    const auto is_instant = [&](int i) {
      const auto is_it = [&](const std::string& name) {
        return absl::AsciiStrToLower(name) == At(i).text;
      };
      return HasOffset(At(i).text) || std::ranges::any_of(instants, is_it);
    };
    int last = At(after).Is(kComparison) ? after + 1 : -1;
    if (At(after).Is(" between ") && is_instant(after + 1) && At(after + 2).Is(" and "))
      last = after + 3;
    return IsItem(use, "select") || IsItem(use, "group") || IsItem(use, "order") ||
           IsNullTest(use) || FunctionOf(use).Is(" count ") ||
           (At(before - 1).Is(" epoch ") && At(before).Is(" from ") && At(after).Is(" ) ")) ||
           (At(before).Is(kStarts) && is_instant(last) && At(last + 1).EndsOperand()) ||
           (At(before - 2).Is(kStarts) && is_instant(before - 1) && At(before).Is(kComparison) &&
            At(after).EndsOperand());
  }

 private:
  const Token& At(int i) const { return i >= 0 && i < std::ssize(tokens_) ? tokens_[i] : outside_; }

  void Add(std::string_view text) {
    const Token last = At(std::ssize(tokens_) - 1);
    const bool is_quoted = text[0] == '"';
    Token token = {std::string(is_quoted ? text.substr(1, text.size() - 2) : text), is_quoted,
                   last.clause, last.depth};
    is_opaque_ |= (text[0] == '$' && text.find_first_not_of("0123456789", 1) != kNone) ||
                  text == "$" || (last.Is(" e ") && text[0] == '\'') ||
                  (last.Is(" u ") && text == "&") || (last.clause == "from" && text == "(");
    if (last.Is(" timestamptz ") && HasOffset(text)) tokens_.pop_back();
    if (token.Is(kClauses) && token.depth == 0 && !last.Is(" distinct within as . "))
      token.clause = text;
    if (token.Is(" ( [ ")) ++token.depth;
    if (token.Is(" ) ] ")) --token.depth;
    tokens_.push_back(std::move(token));
    // A cast to timestamptz changes nothing in a literal that has an offset, or in a parameter.
    const auto back = [&](int count) -> const Token& { return At(std::ssize(tokens_) - count); };
    const auto is_constant = [&](int count) {
      return HasOffset(back(count).text) || back(count).text.starts_with('$');
    };
    if (back(1).Is(" timestamptz ") && back(2).Is(" :: ") && is_constant(3)) {
      tokens_.resize(tokens_.size() - 2);
    } else if (back(1).Is(" ) ") && back(2).Is(" timestamptz ") && is_constant(4) &&
               back(6).Is(" cast ")) {
      tokens_.end()[-6].text = back(4).text;
      tokens_.resize(tokens_.size() - 5);
    }
  }

  // Whether the use is a whole entry in the list of that clause.
  bool IsItem(Use use, std::string_view clause) const {
    const auto [before, after] = use;
    const bool has_alias = clause == "select" && At(after + 1).Is(" , from ");
    return At(before + 1).clause == clause && At(before + 1).depth == 0 &&
           At(before).Is(" select distinct by , ") && (At(after).EndsItem() || has_alias);
  }

  bool IsNullTest(Use use) const {
    const int after = use.second;
    return At(after).Is(" is ") && (At(after + 1).Is(" null ") || At(after + 2).Is(" null "));
  }

  // The name of the function whose only argument is the use, or else an empty token.
  const Token& FunctionOf(Use use) const {
    const int bracket = At(use.first).Is(" distinct ") ? use.first - 1 : use.first;
    return At(bracket).Is(" ( ") && At(use.second).Is(" ) as ") ? At(bracket - 1) : outside_;
  }

  // Whether ORDER BY may mean this output column, by its number or its alias.
  bool IsSortKey(Use use) const {
    const std::string& alias = At(At(use.second).Is(" as ") ? use.second + 1 : use.second).text;
    int number = 1;
    bool has_star = false;
    for (int i = 0; i < std::ssize(tokens_); ++i) {
      if (i <= use.first && At(i).depth == 0 && At(i).Is(" , ")) ++number;
      has_star |= At(i).Is(" * ") && At(i + 1).Is(" , from ");
      if (At(i).clause != "order" || !At(i - 1).Is(" by , ( ")) continue;
      int key = 0;
      if (At(i).text == alias || (At(i).text == "coalesce" && !At(i + 1).Is(" ( ")) ||
          (absl::SimpleAtoi(At(i).text, &key) && (has_star || key == number)))
        return true;
    }
    return false;
  }

  std::vector<Token> tokens_;
  Token outside_;
  // Set if the SQL cannot be analysed: it has column aliases, or quotes or comments that
  // `FirstTokenBytes` does not know.
  bool is_opaque_ = false;
};

}  // namespace

bool MayNeedOrder(std::string_view sql, const std::string& column) {
  const Select select(sql);
  return !select.AllUses(column, [&](Select::Use use) { return select.IgnoresOrder(use); });
}

bool MayNeedZone(std::string_view sql, const std::string& column,
                 const std::vector<std::string>& instants) {
  const Select select(sql);
  return !select.AllUses(column,
                         [&](Select::Use use) { return select.IgnoresZone(use, instants); });
}

}  // namespace gpuagg::internal
