#include "server/frontend/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

absl::Status CheckExposure(const SecurityFlags& flags, const std::string& address) {
  const bool encrypts = !flags.tls_cert.empty();
  const bool authenticates = !flags.token_file.empty() || !flags.tls_client_ca.empty();
  if (flags.insecure || credentials::IsLoopback(address) || (encrypts && authenticates)) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "to listen on ", address, ", which is beyond loopback, give ",
      encrypts ? "" : "TLS (--tls-cert and --tls-key)", encrypts || authenticates ? "" : " and ",
      authenticates ? "" : "authentication (--token-file or --tls-client-ca)",
      ", or else --insecure"));
}

std::array<unsigned char, SHA256_DIGEST_LENGTH> DigestOf(absl::string_view secret) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  // Zeros for a digest would make every secret match, if hashing ever failed.
  if (SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(), digest.data()) ==
      nullptr) {
    OPENSSL_die("SHA-256 is unavailable", __FILE__, __LINE__);
  }
  return digest;
}

}  // namespace

Tokens::Tokens(const std::vector<credentials::Token>& tokens) {
  for (const credentials::Token& token : tokens) {
    entries_.push_back({DigestOf(token.text), token.may_write});
  }
}

table::Owner OwnerOf(absl::string_view key) { return {DigestOf(key)}; }

absl::StatusOr<Access> Tokens::Check(absl::string_view header) const {
  if (entries_.empty()) return Access::kReadWrite;
  const absl::string_view prefix = credentials::kTokenPrefix;
  if (!absl::StartsWithIgnoreCase(header, prefix)) {
    return absl::UnauthenticatedError("this server needs a bearer token, and the call has none");
  }
  // Digests are all of one length, so the time taken hides a token's length too.
  const Digest given = DigestOf(absl::StripAsciiWhitespace(header.substr(prefix.size())));
  bool is_known = false;
  bool may_write = false;
  for (const Entry& entry : entries_) {
    const bool matches = CRYPTO_memcmp(given.data(), entry.digest.data(), given.size()) == 0;
    is_known |= matches;
    may_write |= matches & entry.may_write;
  }
  if (is_known) return may_write ? Access::kReadWrite : Access::kReadOnly;
  return WithSqlState(absl::UnauthenticatedError("this server does not accept the token"),
                      sql_state::kInvalidPassword);
}

absl::Status CheckMayWrite(Access access) {
  if (access == Access::kReadWrite) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "the token is read-only, so it cannot change tables or measure devices");
}

absl::StatusOr<Security> Security::Load(const SecurityFlags& flags, const std::string& address) {
  RETURN_IF_ERROR(CheckExposure(flags, address));
  Security security;
  if (!flags.tls_cert.empty() || !flags.tls_key.empty() || !flags.tls_client_ca.empty()) {
    ASSIGN_OR_RETURN(security.identity, credentials::ReadIdentity(flags.tls_cert, flags.tls_key));
  }
  if (!flags.tls_client_ca.empty()) {
    ASSIGN_OR_RETURN(security.client_authorities,
                     credentials::ReadCertificates(flags.tls_client_ca));
  }
  if (!flags.token_file.empty()) {
    ASSIGN_OR_RETURN(const auto tokens, credentials::ReadTokens(flags.token_file));
    security.tokens = Tokens(tokens);
  }
  return security;
}

}  // namespace gpuagg::engine
