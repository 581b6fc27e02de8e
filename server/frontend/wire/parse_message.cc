#include "server/frontend/wire/parse_message.h"

#include "google/protobuf/descriptor.h"
#include "proto/wire.h"
#include "server/engine/request_columns.h"

namespace gpuagg::engine {
namespace {

using google::protobuf::FieldDescriptor;

// About what the message takes once parsed. None of the API holds one of its own type, so the
// recursion is bounded.
size_t ParsedBytes(wire::WireReader reader, const google::protobuf::Descriptor& type) {
  size_t bytes = 0;
  while (reader.Next()) {
    const FieldDescriptor* field = type.FindFieldByNumber(reader.field());
    if (field != nullptr && field->message_type() != nullptr) {
      bytes += kBytesPerParsedMessage + ParsedBytes(reader.message(), *field->message_type());
    } else {
      bytes += kBytesPerParsedString + reader.bytes().size();
    }
  }
  return bytes;
}

}  // namespace

absl::Status ParseMessage(absl::string_view bytes, const Limits& limits,
                          google::protobuf::Message& message) {
  bool ok = true;
  const size_t parsed = ParsedBytes({{bytes.data(), bytes.size()}, ok}, *message.GetDescriptor());
  RETURN_IF_ERROR(CheckLimit("bytes of a parsed message", parsed, MaxParsedBytes(limits)));
  const google::protobuf::LogSilencer quiet;  // or each bad request would add a line to the log
  ok = ok && message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  return ok ? absl::OkStatus() : NotAValid(*message.GetDescriptor());
}

absl::Status NotAValid(const google::protobuf::Descriptor& type) {
  return ProtocolViolation("a message is not a valid " + type.full_name() +
                           "; are its strings UTF-8?");
}

}  // namespace gpuagg::engine
