#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

// What the server and its clients must agree on about certificates and tokens. No error quotes a
// file's contents.
namespace gpuagg::credentials {

inline constexpr char kTokenHeader[] = "authorization";
inline constexpr char kTokenPrefix[] = "Bearer ";
inline constexpr char kOwnerKeyHeader[] = "gpuagg-owner-key";

// Whether a gRPC address surely stays on this machine. The only name that does is localhost.
bool IsLoopback(absl::string_view address);

// Returns PEM text that holds at least one certificate.
absl::StatusOr<std::string> ReadCertificates(const std::string& path);

// A certificate and its key, as PEM text.
struct Identity {
  std::string certificate_chain;
  std::string private_key;
};

// Fails unless the key is that of the first certificate. The two paths may be the same.
absl::StatusOr<Identity> ReadIdentity(const std::string& chain_path, const std::string& key_path);

// Fails unless the text may be a token.
absl::Status CheckToken(absl::string_view text);

struct Token {
  std::string text;
  bool may_write = true;
};

// Fails unless the file has a token. A line holds one and, optionally, read-only or read-write.
absl::StatusOr<std::vector<Token>> ReadTokens(const std::string& path);

}  // namespace gpuagg::credentials
