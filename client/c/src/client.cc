#include "gpuagg/client.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "client/c/src/handles.h"

using gpuagg::c::CheckPresent;
using gpuagg::c::CheckUsable;
using gpuagg::c::Set;
using gpuagg::c::SignalsBlocked;
using gpuagg::c::Try;
using gpuagg::c::TryMake;

struct gpuagg_options {
  gpuagg::ClientOptions client;
  std::optional<bool> tls;
  gpuagg::TlsFiles tls_files;
  std::string tls_server_name;
  std::string token_file;
  bool (*is_interrupted)(void*) = nullptr;
  void* interrupt_context = nullptr;
  bool (*wait)(void*, int) = nullptr;
  void* wait_context = nullptr;
  gpuagg::c::SetterStatus status;
};

struct gpuagg_description {
  gpuagg::Description description;
};

namespace {

constexpr int kMaxCount = 1024;
// The range of the server's --max-message-bytes.
constexpr size_t kLeastMessageBytes = size_t{64} << 10;
constexpr size_t kMostMessageBytes = size_t{1} << 30;

// Marks a thread that is in a callback. gpuagg_wait fails there, where the C++ client would abort.
struct InCallback {
  InCallback() { ++depth; }
  ~InCallback() { --depth; }

  static inline thread_local int depth = 0;
};

// No error quotes a value, which may be a token under the wrong name.
absl::Status SetOption(gpuagg_options& options, const std::string& name, const char* value) {
  const auto text = [&](std::string& member) {
    member = value;
    return absl::OkStatus();
  };
  const auto flag = [&](bool& member) {
    if (absl::SimpleAtob(value, &member)) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("option \"", name, "\" must be true or false"));
  };
  const auto number = [&]<typename Number>(Number& member, Number least, Number most) {
    if (absl::SimpleAtoi(value, &member) && member >= least && member <= most) {
      return absl::OkStatus();
    }
    return absl::InvalidArgumentError(
        absl::StrCat("option \"", name, "\" must be a number from ", least, " to ", most));
  };
  if (name == "address") return text(options.client.address);
  if (name == "token") return text(options.client.token);
  if (name == "token_file") return text(options.token_file);
  if (name == "owner_key") return text(options.client.owner_key);
  if (name == "tls") return flag(options.tls.emplace());
  if (name == "tls_ca") return text(options.tls_files.authorities);
  if (name == "tls_cert") return text(options.tls_files.certificate_chain);
  if (name == "tls_key") return text(options.tls_files.private_key);
  if (name == "tls_server_name") return text(options.tls_server_name);
  if (name == "insecure") return flag(options.client.insecure);
  if (name == "streams") return number(options.client.streams, 1, kMaxCount);
  if (name == "max_attempts") return number(options.client.retry.max_attempts, 1, kMaxCount);
  if (name == "max_message_bytes") {
    return number(options.client.max_message_bytes, kLeastMessageBytes, kMostMessageBytes);
  }
  return absl::InvalidArgumentError(absl::StrCat("there is no option \"", name, "\""));
}

absl::StatusOr<gpuagg::ClientOptions> Resolve(const gpuagg_options& given) {
  gpuagg::ClientOptions options = given.client;
  const gpuagg::TlsFiles& files = given.tls_files;
  const bool implies_tls = !files.authorities.empty() || !files.certificate_chain.empty() ||
                           !files.private_key.empty() || !given.tls_server_name.empty();
  if (implies_tls && given.tls == false) {
    return absl::InvalidArgumentError("option \"tls\" is false, but other TLS options are given");
  }
  if (given.tls.value_or(implies_tls)) {
    absl::StatusOr<gpuagg::TlsOptions> tls = gpuagg::ReadTlsFiles(files);
    if (!tls.ok()) return tls.status();
    tls->server_name = given.tls_server_name;
    options.tls = *std::move(tls);
  }
  if (!given.token_file.empty()) {
    if (!options.token.empty()) return absl::InvalidArgumentError("give a token or a file of one");
    absl::StatusOr<std::string> token = gpuagg::ReadTokenFile(given.token_file);
    if (!token.ok()) return token.status();
    options.token = *std::move(token);
  }
  options.is_interrupted = [ask = given.is_interrupted, context = given.interrupt_context] {
    return SignalsBlocked::CallUnblocked([&] { return ask != nullptr && ask(context); });
  };
  if (given.wait != nullptr) {
    options.wait = [wait = given.wait, context = given.wait_context](int fd) {
      return SignalsBlocked::CallUnblocked([&] { return wait(context, fd); });
    };
  }
  return options;
}

const gpuagg::Field* ResultField(const gpuagg_description* description, size_t column) {
  if (column >= gpuagg_description_column_count(description)) return nullptr;
  return &description->description.results[column];
}

}  // namespace

gpuagg_options* gpuagg_options_new() {
  gpuagg_options* options = nullptr;
  gpuagg_error_free(
      TryMake(&options, [] { return absl::StatusOr<gpuagg_options>(absl::in_place); }));
  return options;
}

void gpuagg_options_set(gpuagg_options* options, const char* name, const char* value) {
  Set(options, [&] {
    RETURN_IF_ERROR(CheckPresent(name, value));
    return SetOption(*options, name, value);
  });
}

void gpuagg_options_set_interrupt(gpuagg_options* options, bool (*is_interrupted)(void* context),
                                  void* context) {
  if (options == nullptr) return;
  options->is_interrupted = is_interrupted;
  options->interrupt_context = context;
}

void gpuagg_options_set_wait(gpuagg_options* options, bool (*wait)(void* context, int fd),
                             void* context) {
  if (options == nullptr) return;
  options->wait = wait;
  options->wait_context = context;
}

void gpuagg_options_free(gpuagg_options* options) { delete options; }

gpuagg_error* gpuagg_client_new(const gpuagg_options* options, gpuagg_client** client) {
  const SignalsBlocked blocked;
  return TryMake(client, [&]() -> absl::StatusOr<gpuagg::ClientOptions> {
    RETURN_IF_ERROR(CheckUsable(options));
    return Resolve(*options);
  });
}

void gpuagg_client_free(gpuagg_client* client) {
  const SignalsBlocked blocked;
  delete client;
}

gpuagg_error* gpuagg_aggregate(gpuagg_client* client, const gpuagg_request* request,
                               gpuagg_result** result) {
  const SignalsBlocked blocked;
  return TryMake(result, [&]() -> absl::StatusOr<gpuagg::Result> {
    RETURN_IF_ERROR(CheckPresent(client, request));
    const absl::StatusOr<gpuagg::Request> view = request->View();
    return view.ok() ? client->client.Aggregate(*view) : view.status();
  });
}

gpuagg_error* gpuagg_submit(gpuagg_client* client, const gpuagg_request* request,
                            gpuagg_callback callback, void* context) {
  return Try([&] {
    RETURN_IF_ERROR(CheckPresent(client, request, callback));
    const absl::StatusOr<gpuagg::Request> view = request->View();
    if (!view.ok()) return view.status();
    // Only the first submission starts threads, so later ones skip the two system calls.
    std::optional<SignalsBlocked> blocked;
    if (!client->has_submitted) blocked.emplace();
    client->client.Submit(*view, [callback, context](const absl::StatusOr<gpuagg::Result>& answer) {
      const InCallback in_callback;
      gpuagg_result* result = nullptr;
      gpuagg_error* error = TryMake(&result, [&] { return answer; });
      callback(context, result, error);
    });
    if (blocked) client->has_submitted = true;
    return absl::OkStatus();
  });
}

gpuagg_error* gpuagg_wait(gpuagg_client* client) {
  return Try([&] {
    RETURN_IF_ERROR(CheckPresent(client));
    if (InCallback::depth > 0) return absl::FailedPreconditionError("a callback may not wait");
    client->client.Wait();
    return absl::OkStatus();
  });
}

gpuagg_error* gpuagg_describe(gpuagg_client* client, const gpuagg_request* request,
                              gpuagg_description** description) {
  const SignalsBlocked blocked;
  return TryMake(description, [&]() -> absl::StatusOr<gpuagg::Description> {
    RETURN_IF_ERROR(CheckPresent(client, request));
    RETURN_IF_ERROR(request->View().status());
    std::vector<gpuagg::Field> schema;
    if (request->rows != nullptr) schema = request->rows->Schema();
    std::vector<gpuagg::Type> types;
    types.reserve(request->parameters.size());
    for (const gpuagg::Value& value : request->parameters) types.push_back(value.type());
    if (request->calls != nullptr) {
      for (const auto& column : request->calls->columns) types.push_back(column.type());
    }
    return client->client.Describe({.sql = request->sql,
                                    .schema = schema,
                                    .parameters = types,
                                    .resident = request->rows == nullptr});
  });
}

bool gpuagg_description_uses_column(const gpuagg_description* description, size_t column) {
  return description != nullptr &&
         std::ranges::binary_search(description->description.used_columns, column);
}

size_t gpuagg_description_column_count(const gpuagg_description* description) {
  return description == nullptr ? 0 : description->description.results.size();
}

const char* gpuagg_description_column_name(const gpuagg_description* description, size_t column) {
  const gpuagg::Field* field = ResultField(description, column);
  return field == nullptr ? nullptr : field->name.c_str();
}

gpuagg_type gpuagg_description_column_type(const gpuagg_description* description, size_t column) {
  const gpuagg::Field* field = ResultField(description, column);
  return field == nullptr ? 0 : gpuagg::c::ToC(field->type);
}

void gpuagg_description_free(gpuagg_description* description) { delete description; }
