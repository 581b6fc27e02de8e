#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "proto/credentials.h"
#include "server/storage/owner.h"

namespace gpuagg::engine {

// What a client may do.
enum class Access : uint8_t { kReadOnly, kReadWrite };

absl::Status CheckMayWrite(Access access);

// The bearer tokens that the server accepts. With none, every caller may do everything.
class Tokens {
 public:
  Tokens() = default;
  explicit Tokens(const std::vector<credentials::Token>& tokens);

  // `header` is the RPC's authorization, or empty. The time taken does not depend on how much of a
  // token it has right, or on which token it is.
  absl::StatusOr<Access> Check(absl::string_view header) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  struct Entry {
    Digest digest;
    bool may_write;
  };

  std::vector<Entry> entries_;
};

// The owner that a caller with this key acts for. Any key names an owner, so none is checked: a
// wrong one only finds no private tables.
table::Owner OwnerOf(absl::string_view key);

// The files that the flags name. A path is empty if its flag was not given.
struct SecurityFlags {
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string token_file;
  bool insecure = false;
};

struct Security {
  // Fails if the flags would leave `address` open to other machines, or if a file is unfit.
  static absl::StatusOr<Security> Load(const SecurityFlags& flags, const std::string& address);

  // The server's certificate and key, if it serves TLS.
  std::optional<credentials::Identity> identity;
  // PEM text. If there is any, each client needs a certificate from one of these.
  std::string client_authorities;
  Tokens tokens;
};

}  // namespace gpuagg::engine
