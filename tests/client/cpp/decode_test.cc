// Replies that a server would take too long to make.

#include "client/cpp/src/decode.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <memory>
#include <string>

#include "gpuagg/v1/aggregator.pb.h"
#include "proto/wire.h"

namespace gpuagg::internal {
namespace {

// The start of a field that has `bytes`, and then `size` bytes more.
std::string FieldStart(int field, const std::string& bytes, size_t size) {
  std::string start;
  wire::WireWriter writer(start);
  writer.Varint(wire::BytesTag(field));
  writer.Varint(bytes.size() + size);
  return start + bytes;
}

// Decodes a part whose one row is a text of `size` zero bytes. Those are never written, so they
// take no memory.
absl::StatusOr<bool> DecodeText(int32_t size, bool more, Answer& answer) {
  const std::array<int32_t, 2> offsets = {0, size};
  v1::Column column;
  column.set_type(v1::TEXT);
  column.set_offsets(offsets.data(), sizeof offsets);
  v1::Batch batch;
  batch.set_row_count(1);
  v1::AggregateReply reply;
  reply.set_more(more);

  std::string start = FieldStart(v1::Column::kValuesFieldNumber, "", size);
  start = FieldStart(v1::Batch::kColumnsFieldNumber, column.SerializeAsString() + start, size);
  start =
      FieldStart(v1::AggregateReply::kResultFieldNumber, batch.SerializeAsString() + start, size);
  start.insert(0, reply.SerializeAsString());
  const size_t length = start.size() + size;
  const std::unique_ptr<char, decltype(&std::free)> bytes(
      static_cast<char*>(std::calloc(length, 1)), &std::free);
  start.copy(bytes.get(), start.size());
  return DecodePart({bytes.get(), length}, answer);
}

TEST(Decode, AColumnWith2GiBOfTextFailsAtItsLastPart) {
  Answer answer;
  EXPECT_TRUE(DecodeText(1, /*more=*/true, answer).value());
  EXPECT_TRUE(DecodeText(std::numeric_limits<int32_t>::max(), /*more=*/true, answer).value());
  const absl::Status status = DecodeText(1, /*more=*/false, answer).status();
  EXPECT_TRUE(absl::IsResourceExhausted(status)) << status;
  EXPECT_THAT(std::string(status.message()), ::testing::HasSubstr("2 GiB of text"));

  // The next request reuses the answer.
  answer.Clear();
  EXPECT_FALSE(DecodeText(3, /*more=*/false, answer).value());
  EXPECT_EQ(answer.columns[0].view().GetText(0), std::string(3, '\0'));
}

}  // namespace
}  // namespace gpuagg::internal
