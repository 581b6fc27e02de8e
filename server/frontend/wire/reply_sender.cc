#include "server/frontend/wire/reply_sender.h"

#include <utility>

#include "proto/wire.h"
#include "server/base/out_of_memory.h"
#include "server/frontend/wire/reply_parts.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kFullMessageBytes = ReplyParts::kPartBytes / 2;

}  // namespace

absl::Status ReplySender::AddAnswer(uint64_t id, const Answer& answer, const Plan& plan,
                                    bool as_lists) {
  ReplyParts parts(answer, plan, as_lists);
  for (bool more = true; more && !has_lost_client_;) {
    const size_t whole_replies = message_.size();
    absl::Status status = CatchOutOfMemory([&] {
      wire::WireWriter writer(message_);
      writer.Delimited(v1::AggregateManyReply::kRepliesFieldNumber, [&] {
        writer.Number(v1::AggregateReply::kIdFieldNumber, id);
        more = parts.AppendNext(message_);
      });
    });
    if (!status.ok()) {
      message_.resize(whole_replies);
      Flush();
      return status;
    }
    if (message_.size() >= kFullMessageBytes) Flush();
  }
  return absl::OkStatus();
}

void ReplySender::AddError(uint64_t id, const absl::Status& error) {
  v1::AggregateReply reply;
  reply.set_id(id);
  EncodeError(error, *reply.mutable_error());
  wire::WireWriter(message_).Bytes(v1::AggregateManyReply::kRepliesFieldNumber,
                                   reply.SerializeAsString());
  if (message_.size() >= kFullMessageBytes) Flush();
}

void ReplySender::Flush() {
  if (message_.empty()) return;
  // The next is likely to be about as long.
  const size_t bytes = message_.size();
  has_lost_client_ |= !stream_.Write(std::exchange(message_, {}));
  CatchOutOfMemory([&] { message_.reserve(bytes + bytes / 8); }).IgnoreError();
}

}  // namespace gpuagg::engine
