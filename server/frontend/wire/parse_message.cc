#include "server/frontend/wire/parse_message.h"

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "proto/wire.h"
#include "server/base/status.h"
#include "server/frontend/wire/decode_column.h"

namespace gpuagg::engine {
namespace {

using google::protobuf::FieldDescriptor;

constexpr size_t kBytesPerParsedMessage = 192;
constexpr size_t kBytesPerString = sizeof(std::string) + 2 * sizeof(void*);

// No message of the API holds one of its own type, so the depth is bounded.
size_t ParsedBytes(wire::WireReader reader, const google::protobuf::Descriptor& type) {
  size_t bytes = 0;
  while (reader.Next()) {
    const FieldDescriptor* field = type.FindFieldByNumber(reader.field());
    if (field != nullptr && field->is_packable() && field->type() != FieldDescriptor::TYPE_DOUBLE) {
      reader.ForEachNumber([&](uint64_t /*number*/) { bytes += sizeof(uint64_t); });
    } else if (field != nullptr && field->message_type() != nullptr) {
      bytes += kBytesPerParsedMessage + ParsedBytes(reader.message(), *field->message_type());
    } else {
      bytes += kBytesPerString + reader.bytes().size();
    }
  }
  return bytes;
}

}  // namespace

absl::Status MergeMessage(absl::string_view bytes, const Limits& limits, size_t& parsed_bytes,
                          google::protobuf::Message& message) {
  bool ok = true;
  parsed_bytes += ParsedBytes({{bytes.data(), bytes.size()}, ok}, *message.GetDescriptor());
  RETURN_IF_ERROR(PastLimit("bytes of a parsed message", parsed_bytes, MaxParsedBytes(limits)));
  const google::protobuf::LogSilencer quiet;  // or each bad request would add a line to the log
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()),
                                               static_cast<int>(bytes.size()));
  ok = ok && message.MergeFromCodedStream(&input) && input.ConsumedEntireMessage();
  return ok ? absl::OkStatus() : NotAValid(message.GetTypeName());
}

absl::Status ParseMessage(absl::string_view bytes, const Limits& limits,
                          google::protobuf::Message& message) {
  size_t parsed_bytes = 0;
  message.Clear();
  return MergeMessage(bytes, limits, parsed_bytes, message);
}

absl::Status NotAValid(absl::string_view message_type) {
  return absl::InvalidArgumentError(
      absl::StrCat("a message is not a valid ", message_type, "; are its strings UTF-8?"));
}

}  // namespace gpuagg::engine
