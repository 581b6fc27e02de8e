#include "proto/credentials.h"

#include <arpa/inet.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace gpuagg::credentials {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;
// Servers and proxies take 8 KiB of headers.
constexpr size_t kMaxTokenBytes = 4096;
constexpr char kSeparators[] = " \t,;:\"'";

using Buffer = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Key = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;

// Reads a text file or a pipe. Errors call it `name`.
absl::StatusOr<std::string> ReadText(const std::string& path, const std::string& name) {
  std::FILE* const file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return absl::ErrnoToStatus(errno, "cannot read " + name);
  const absl::Cleanup close = [file] { std::fclose(file); };
  std::string bytes(kMaxFileBytes + 1, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file));
  if (std::ferror(file) != 0) return absl::ErrnoToStatus(errno, "cannot read " + name);
  if (bytes.size() > kMaxFileBytes) return absl::InvalidArgumentError(name + " is over 1 MiB");
  if (absl::StrContains(bytes, '\0')) {
    return absl::InvalidArgumentError(
        name + " is not plain text: it has zero bytes, as a UTF-16 file does; save it as UTF-8");
  }
  // Editors add a byte order mark, and other line ends.
  return absl::StrReplaceAll(bytes, {{"\xef\xbb\xbf", ""}, {"\r\n", "\n"}, {"\r", "\n"}});
}

Buffer View(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

// Without this callback, OpenSSL asks for a passphrase on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*is_writing*/, void* /*data*/) { return -1; }

Certificate NextCertificate(const Buffer& buffer) {
  return {PEM_read_bio_X509_AUX(buffer.get(), nullptr, NoPassphrase, nullptr), X509_free};
}

std::optional<bool> MayWrite(absl::string_view word) {
  const std::string plain =
      absl::StrReplaceAll(absl::AsciiStrToLower(word), {{"-", ""}, {"_", ""}});
  if (plain == "readonly" || plain == "read" || plain == "ro") return false;
  if (plain == "readwrite" || plain == "write" || plain == "rw") return true;
  return std::nullopt;
}

// Gives a token with no text for a blank line or a comment.
absl::StatusOr<Token> ParseLine(absl::string_view line) {
  Token token;
  bool has_access = false;
  bool has_words = false;
  for (const absl::string_view word :
       absl::StrSplit(line, absl::ByAnyChar(kSeparators), absl::SkipEmpty())) {
    if (word[0] == '#') break;
    has_words = true;
    if (absl::EqualsIgnoreCase(word, "bearer")) continue;
    const std::optional<bool> may_write = MayWrite(word);
    if (may_write ? std::exchange(has_access, true) : !token.text.empty()) {
      return absl::InvalidArgumentError("write one token, then read-only, read-write or nothing");
    }
    if (may_write) {
      token.may_write = *may_write;
    } else {
      token.text = std::string(word);
    }
  }
  if (!has_words) return token;
  if (absl::Status status = CheckToken(token.text); !status.ok()) return status;
  return token;
}

}  // namespace

bool IsLoopback(absl::string_view address) {
  if (absl::StartsWith(address, "unix:") || absl::StartsWith(address, "unix-abstract:")) {
    return true;
  }
  absl::string_view host = address.substr(0, address.rfind(':'));
  if (absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]")) {
    in6_addr ip = {};
    return inet_pton(AF_INET6, std::string(host).c_str(), &ip) == 1 && IN6_IS_ADDR_LOOPBACK(&ip);
  }
  if (absl::EqualsIgnoreCase(host, "localhost")) return true;
  in_addr ip = {};
  return inet_pton(AF_INET, std::string(host).c_str(), &ip) == 1 &&
         ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

absl::StatusOr<std::string> ReadCertificates(const std::string& path) {
  absl::StatusOr<std::string> text = ReadText(path, path);
  if (!text.ok()) return text;
  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  const Buffer buffer = View(*text);
  int count = 0;
  while (NextCertificate(buffer) != nullptr) ++count;
  if (count == 0) return absl::InvalidArgumentError(path + " holds no PEM certificate");
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
    return absl::InvalidArgumentError(
        absl::StrCat("certificate ", count + 1, " of ", path, " is damaged"));
  }
  return text;
}

absl::StatusOr<Identity> ReadIdentity(const std::string& chain_path, const std::string& key_path) {
  if (chain_path.empty() || key_path.empty()) {
    return absl::InvalidArgumentError("give both a certificate and its key, or neither");
  }
  absl::StatusOr<std::string> chain = ReadCertificates(chain_path);
  if (!chain.ok()) return chain.status();
  // A key is sometimes given in place of its file's name.
  if (absl::StrContains(key_path, "PRIVATE KEY-----")) {
    return absl::InvalidArgumentError("give the name of the key's file, not the key");
  }
  absl::StatusOr<std::string> text = ReadText(key_path, key_path);
  if (!text.ok()) return text.status();

  const absl::Cleanup forget_errors = [] { ERR_clear_error(); };
  const Key key(PEM_read_bio_PrivateKey(View(*text).get(), nullptr, NoPassphrase, nullptr),
                EVP_PKEY_free);
  if (key == nullptr) {
    return absl::InvalidArgumentError(key_path +
                                      (absl::StrContains(*text, "ENCRYPTED")
                                           ? " needs a passphrase; remove that with openssl pkey"
                                           : " holds no PEM private key"));
  }
  if (X509_check_private_key(NextCertificate(View(*chain)).get(), key.get()) != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(key_path, " is not the key of the first certificate in ", chain_path));
  }
  return Identity{*std::move(chain), *std::move(text)};
}

absl::Status CheckToken(absl::string_view text) {
  const size_t padding = std::min(text.find('='), text.size());
  if (padding > 0 && text.size() <= kMaxTokenBytes &&
      text.find_first_not_of('=', padding) == absl::string_view::npos &&
      text.find_first_of(kSeparators) == absl::string_view::npos &&
      std::ranges::all_of(text, absl::ascii_isgraph)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("a token is 1 to ", kMaxTokenBytes,
                   " ASCII characters, with no space, quote, comma, colon or semicolon, and = only "
                   "at its end"));
}

absl::StatusOr<std::vector<Token>> ReadTokens(const std::string& path) {
  // A path that does not open may be a token, given by mistake.
  const absl::StatusOr<std::string> text = ReadText(path, "the token file");
  if (!text.ok()) return text.status();
  std::vector<Token> tokens;
  std::map<std::string, bool> seen;
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(*text, '\n')) {
    const std::string place = absl::StrCat(path, ", line ", ++number, ": ");
    absl::StatusOr<Token> token = ParseLine(line);
    if (!token.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(place, token.status().message()));
    }
    if (token->text.empty()) continue;
    const auto [earlier, is_new] = seen.emplace(token->text, token->may_write);
    if (earlier->second != token->may_write) {
      return absl::InvalidArgumentError(place + "an earlier line gives this token other access");
    }
    if (is_new) tokens.push_back(*std::move(token));
  }
  if (tokens.empty()) return absl::InvalidArgumentError(path + " holds no token");
  return tokens;
}

}  // namespace gpuagg::credentials
