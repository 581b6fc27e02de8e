#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/frontend/wire/reply_parts.h"
#include "server/frontend/wire/wire_transport.h"

// The ResultSink of each method that aggregates. A reply to a client that has gone is dropped.

namespace gpuagg::engine {

// Keeps the answer as one AggregateReply, and refuses one that is too large for that.
class UnarySink final : public ResultSink {
 public:
  explicit UnarySink(size_t max_bytes) : max_bytes_(max_bytes) {}

  absl::Status AddAnswer(uint64_t id, const Answer& answer, const Plan& plan,
                         bool as_lists) override {
    wire::WireWriter(reply).Number(v1::AggregateReply::kIdFieldNumber, id);
    if (!ReplyParts(answer, plan, as_lists, max_bytes_).AppendNext(reply)) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat("the result does not fit one message of ",
                                                     max_bytes_,
                                                     " bytes; AggregateMany returns it in parts"));
  }

  std::string reply;

 private:
  const size_t max_bytes_;
};

// Sends each part of the answer as an AggregateReply.
class ScanSink final : public ResultSink {
 public:
  explicit ScanSink(WireTransport& transport) : transport_(transport) {}

  absl::Status AddAnswer(uint64_t /*id*/, const Answer& answer, const Plan& plan,
                         bool as_lists) override {
    ReplyParts parts(answer, plan, as_lists);
    for (bool more = true; more;) {
      std::string reply;
      more = parts.AppendNext(reply);
      more &= transport_.Write(std::move(reply), /*is_last=*/false);
    }
    return absl::OkStatus();
  }

 private:
  WireTransport& transport_;
};

// Gathers replies into AggregateManyReplies, and sends each when it is large enough.
class ManySink final : public StreamSink {
 public:
  explicit ManySink(WireTransport& transport) : transport_(transport) {}

  absl::Status AddAnswer(uint64_t id, const Answer& answer, const Plan& plan,
                         bool as_lists) override {
    return AddParts(id, ReplyParts(answer, plan, as_lists));
  }

  absl::Status AddRows(uint64_t id, const Answer& rows, const Plan& plan, bool as_lists) override {
    return AddParts(id, ReplyParts::OfStreamedRows(rows, plan, as_lists));
  }

  void AddError(uint64_t id, const absl::Status& error) override {
    v1::AggregateReply reply;
    reply.set_id(id);
    EncodeError(error, *reply.mutable_error());
    wire::WireWriter(message_).Bytes(v1::AggregateManyReply::kRepliesFieldNumber,
                                     reply.SerializeAsString());
    if (message_.size() >= kFullMessageBytes) Flush();
  }

  void Flush() override {
    if (message_.empty()) return;
    // The next message is likely to be about as long.
    const size_t bytes = message_.size();
    has_lost_client_ |= !transport_.Write(std::exchange(message_, {}), /*is_last=*/false);
    CatchOutOfMemory([&] { message_.reserve(bytes + bytes / 8); }).IgnoreError();
  }

 private:
  static constexpr size_t kFullMessageBytes = ReplyParts::kPartBytes / 2;

  absl::Status AddParts(uint64_t id, ReplyParts parts) {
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
      if (more && between_parts) between_parts();
    }
    return absl::OkStatus();
  }

  WireTransport& transport_;
  std::string message_;
  bool has_lost_client_ = false;
};

}  // namespace gpuagg::engine
