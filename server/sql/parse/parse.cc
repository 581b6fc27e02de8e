#include "server/sql/parse/parse.h"

#include <pg_query.h>

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "server/base/utf8.h"
#include "server/sql/parse/errors.h"

// PostgreSQL's own check of UTF-8, which libpg_query exports but has no header for.
extern "C" int pg_utf_mblen(const unsigned char* character);
extern "C" bool pg_utf8_islegal(const unsigned char* character, int bytes);

namespace gpuagg::engine::sql {
namespace {

using Tokens = std::span<PgQuery__ScanToken* const>;

// One level of the tree may take several tokens, as IS NOT DISTINCT FROM does.
constexpr size_t kTokensPerLevel = 5;
// No setting allows a deeper tree, since the parser takes up to 2 KiB of stack a level.
constexpr size_t kDeepestSafeTree = 1024;

// The most memory that the tokens and the tree take while they are made, for each byte of SQL.
constexpr size_t kParserBytesPerByte = 256;

constexpr absl::string_view kOtherExplainOptions[] = {"buffers", "costs",  "format",  "settings",
                                                      "summary", "timing", "verbose", "wal"};

absl::Status CheckText(absl::string_view sql, const Limits& limits) {
  if (sql.size() > limits.max_sql_bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the SQL has ", sql.size(), " bytes; the limit is ", limits.max_sql_bytes));
  }
  for (size_t at = 0; at < sql.size();) {
    const auto* character = reinterpret_cast<const unsigned char*>(&sql[at]);
    const int bytes = pg_utf_mblen(character);
    if (*character == 0 || at + bytes > sql.size() || !pg_utf8_islegal(character, bytes)) {
      return Invalid(
          sql_state::kCharacterNotInRepertoire, static_cast<int>(at),
          "invalid byte sequence for encoding \"UTF8\": ", absl::StrFormat("0x%02x", *character));
    }
    at += bytes;
  }
  return absl::OkStatus();
}

bool IsComment(PgQuery__Token token) {
  return token == PG_QUERY__TOKEN__SQL_COMMENT || token == PG_QUERY__TOKEN__C_COMMENT;
}

// An upper bound on the depth of the tree that some tokens will parse to. Within brackets, each
// operator may add a level, until a comma, AND or OR starts a sibling.
class DepthBound {
 public:
  // Returns the bound so far.
  size_t Add(PgQuery__Token token) {
    // After a dot even a keyword is a name.
    if (!std::exchange(after_dot_, token == PG_QUERY__TOKEN__ASCII_46)) Count(token);
    return open_.back().outside + open_.back().Depth();
  }

 private:
  // From a subquery or a window down to an item of one of its lists.
  static constexpr size_t kLevelsOfClause = 4;

  struct Bracket {
    size_t Above() const { return clauses + (has_and ? 1 : 0) + (has_or ? 1 : 0); }
    size_t Depth() const { return Above() + std::max(deepest_sibling, chain + nested); }

    size_t outside = 0;  // levels above the bracket
    bool is_case = false;
    bool has_and = false;
    bool has_or = false;
    size_t clauses = 0;  // levels that reach across separators
    size_t deepest_sibling = 0;
    size_t chain = 0;   // operators since the last separator
    size_t nested = 0;  // the deepest bracket among them
    size_t open_betweens = 0;
  };

  void Count(PgQuery__Token token) {
    Bracket& bracket = open_.back();
    switch (token) {
      case PG_QUERY__TOKEN__IDENT:
      case PG_QUERY__TOKEN__ICONST:
      case PG_QUERY__TOKEN__FCONST:
      case PG_QUERY__TOKEN__SCONST:
      case PG_QUERY__TOKEN__PARAM:
      case PG_QUERY__TOKEN__ASCII_46:  // .
        return;
      case PG_QUERY__TOKEN__ASCII_40:  // (
      case PG_QUERY__TOKEN__ASCII_91:  // [
      case PG_QUERY__TOKEN__CASE:
        open_.push_back({.outside = bracket.outside + bracket.Above() + bracket.chain + 1,
                         .is_case = token == PG_QUERY__TOKEN__CASE,
                         .clauses = token == PG_QUERY__TOKEN__CASE ? 1U : 0U});
        return;
      case PG_QUERY__TOKEN__END_P:
        if (bracket.is_case) Close();
        return;
      case PG_QUERY__TOKEN__ASCII_41:  // )
      case PG_QUERY__TOKEN__ASCII_93:  // ]
        if (open_.size() > 1) Close();
        return;
      case PG_QUERY__TOKEN__JOIN:
      case PG_QUERY__TOKEN__UNION:
      case PG_QUERY__TOKEN__INTERSECT:
      case PG_QUERY__TOKEN__EXCEPT:
        ++bracket.clauses;
        return;
      case PG_QUERY__TOKEN__SELECT:
      case PG_QUERY__TOKEN__VALUES:
      case PG_QUERY__TOKEN__BY:
        bracket.clauses = std::max(bracket.clauses, kLevelsOfClause);
        return;
      case PG_QUERY__TOKEN__BETWEEN:
        ++bracket.open_betweens;
        break;
      case PG_QUERY__TOKEN__AND:
        if (bracket.open_betweens > 0) {
          --bracket.open_betweens;
          return;
        }
        [[fallthrough]];
      case PG_QUERY__TOKEN__OR:
      case PG_QUERY__TOKEN__WHEN:
      case PG_QUERY__TOKEN__THEN:
      case PG_QUERY__TOKEN__ELSE:
      case PG_QUERY__TOKEN__ASCII_44:  // ,
        bracket.has_and |= token == PG_QUERY__TOKEN__AND;
        bracket.has_or |= token == PG_QUERY__TOKEN__OR;
        bracket.deepest_sibling = std::max(bracket.deepest_sibling, bracket.chain + bracket.nested);
        bracket.chain = bracket.nested = 0;
        return;
      default:
        break;
    }
    ++bracket.chain;
  }

  void Close() {
    const size_t depth = open_.back().Depth() + 1;
    open_.pop_back();
    open_.back().nested = std::max(open_.back().nested, depth);
  }

  std::vector<Bracket> open_{1};
  bool after_dot_ = false;
};

// Keeps the parser's recursion safe. The binder applies the limit itself, to the tree.
absl::Status CheckDepth(Tokens tokens, const Limits& limits) {
  const size_t most = std::min(kTokensPerLevel * (limits.max_sql_depth + 2), kDeepestSafeTree);
  DepthBound bound;
  for (const PgQuery__ScanToken* token : tokens) {
    if (IsComment(token->token)) continue;
    if (bound.Add(token->token) > most) return TooDeep(token->start, limits);
  }
  return absl::OkStatus();
}

// libpg_query drops the SQLSTATE. All but a few of the grammar's errors are syntax errors.
const char* SqlStateFor(const PgQueryError& error) {
  const absl::string_view message = error.message;
  if (absl::StartsWith(message, "invalid byte sequence"))
    return sql_state::kCharacterNotInRepertoire;
  if (absl::StartsWith(message, "precision for type")) return sql_state::kInvalidParameterValue;
  const bool is_bad_escape =
      message == "invalid Unicode escape" && absl::EndsWith(error.filename, "scan.l");
  return is_bad_escape ? sql_state::kInvalidEscapeSequence : sql_state::kSyntaxError;
}

// The parser's position already counts characters, from 1.
absl::Status SyntaxError(const PgQueryError& error) {
  return Invalid(SqlStateFor(error), std::max(error.cursorpos, 1) - 1, error.message);
}

const uint8_t* BytesOf(const PgQueryProtobuf& buffer) {
  return reinterpret_cast<const uint8_t*>(buffer.data);
}

absl::Status OutOfMemory() {
  return WithSqlState(absl::ResourceExhaustedError("out of memory parsing the SQL"),
                      sql_state::kOutOfMemory);
}

}  // namespace

absl::StatusOr<ParseTree> ParseTree::Parse(const std::string& sql, const Limits& limits) {
  RETURN_IF_ERROR(CountCharacters(sql, CheckText(sql, limits)));
  ParseTree result;
  RETURN_IF_ERROR(result.charge_.Cover(sql.size() * kParserBytesPerByte));

  const PgQueryScanResult scan = pg_query_scan(sql.c_str());
  const absl::Cleanup free_scan = [&] { pg_query_free_scan_result(scan); };
  if (scan.error != nullptr) return SyntaxError(*scan.error);
  result.tokens_.reset(pg_query__scan_result__unpack(nullptr, scan.pbuf.len, BytesOf(scan.pbuf)));
  if (result.tokens_ == nullptr) return OutOfMemory();
  const Tokens tokens(result.tokens_->tokens, result.tokens_->n_tokens);
  RETURN_IF_ERROR(CountCharacters(sql, CheckDepth(tokens, limits)));

  const PgQueryProtobufParseResult parse = pg_query_parse_protobuf(sql.c_str());
  const absl::Cleanup free_parse = [&] { pg_query_free_protobuf_parse_result(parse); };
  if (parse.error != nullptr) return SyntaxError(*parse.error);
  result.tree_.reset(
      pg_query__parse_result__unpack(nullptr, parse.parse_tree.len, BytesOf(parse.parse_tree)));
  if (result.tree_ == nullptr) return OutOfMemory();
  RETURN_IF_ERROR(CountCharacters(sql, result.FindSelect(sql)));
  return result;
}

absl::Status ParseTree::ReadExplain(const PgQuery__ExplainStmt& explain) {
  explains_ = true;
  for (const PgQuery__Node* node : std::span(explain.options, explain.n_options)) {
    const PgQuery__DefElem& option = *node->def_elem;
    const absl::string_view name = option.defname;
    const int at = std::max(option.location, 0);
    if (std::ranges::count(kOtherExplainOptions, name) > 0) {
      return Unsupported(at, "EXPLAIN ", absl::AsciiStrToUpper(name));
    }
    if (name != "analyze") {
      return Invalid(sql_state::kSyntaxError, at, "unrecognized EXPLAIN option \"", name, "\"");
    }
    const PgQuery__Node* value = option.arg;
    std::string text = "on";
    if (value != nullptr) {
      text = value->node_case == PG_QUERY__NODE__NODE_STRING    ? value->string->sval
             : value->node_case == PG_QUERY__NODE__NODE_INTEGER ? absl::StrCat(value->integer->ival)
                                                                : "";
      absl::AsciiStrToLower(&text);
    }
    analyzes_ = text == "true" || text == "on" || text == "1";
    if (!analyzes_ && text != "false" && text != "off" && text != "0") {
      return Invalid(sql_state::kSyntaxError, at, "analyze requires a Boolean value");
    }
  }
  if (explain.query->node_case != PG_QUERY__NODE__NODE_SELECT_STMT) {
    return Unsupported(0, "EXPLAIN of anything but a SELECT");
  }
  select_ = explain.query->select_stmt;
  return absl::OkStatus();
}

absl::Status ParseTree::FindSelect(absl::string_view sql) {
  if (tree_->n_stmts == 0) return Invalid(sql_state::kSyntaxError, 0, "the SQL is empty");
  const PgQuery__RawStmt& last = *tree_->stmts[tree_->n_stmts > 1 ? 1 : 0];
  if (tree_->n_stmts == 1 && last.stmt->node_case == PG_QUERY__NODE__NODE_SELECT_STMT) {
    select_ = last.stmt->select_stmt;
    return absl::OkStatus();
  }
  if (tree_->n_stmts == 1 && last.stmt->node_case == PG_QUERY__NODE__NODE_EXPLAIN_STMT) {
    return ReadExplain(*last.stmt->explain_stmt);
  }
  const PgQuery__ScanToken& first = **std::ranges::find_if(
      Tokens(tokens_->tokens, tokens_->n_tokens), [&](const PgQuery__ScanToken* token) {
        return token->start >= last.stmt_location && !IsComment(token->token);
      });
  if (tree_->n_stmts > 1) return Unsupported(first.start, "more than one statement");
  return Unsupported(first.start,
                     absl::AsciiStrToUpper(sql.substr(first.start, first.end - first.start)));
}

int ParseTree::Find(PgQuery__Token wanted) const {
  int found = 0;
  int found_depth = std::numeric_limits<int>::max();
  int depth = 0;
  for (const PgQuery__ScanToken* token : Tokens(tokens_->tokens, tokens_->n_tokens)) {
    if (token->token == PG_QUERY__TOKEN__ASCII_40) ++depth;
    if (token->token == PG_QUERY__TOKEN__ASCII_41) --depth;
    if (token->token == wanted && depth < found_depth) {
      found = token->start;
      found_depth = depth;
    }
  }
  return found;
}

absl::Status TooDeep(int at, const Limits& limits) {
  return PastLimit(sql_state::kStatementTooComplex, at,
                   "the SQL is nested too deeply; the limit is ", limits.max_sql_depth, " levels");
}

absl::Status CountCharacters(absl::string_view sql, absl::Status status) {
  const int position = SqlPositionOf(status);
  if (position == 0) return status;
  const auto extra_bytes = std::ranges::count_if(sql.substr(0, position - 1), ContinuesCharacter);
  return WithSqlPosition(std::move(status), position - static_cast<int>(extra_bytes));
}

}  // namespace gpuagg::engine::sql
