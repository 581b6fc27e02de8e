#include "server/core/status.h"

#include <string>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace gpuagg::engine {
namespace {

constexpr char kPositionPayload[] = "gpuagg/sql_position";

}  // namespace

absl::Status WithSqlPosition(absl::Status status, int position) {
  status.SetPayload(kPositionPayload, absl::Cord(absl::StrCat(position)));
  return status;
}

int SqlPositionOf(const absl::Status& status) {
  const auto payload = status.GetPayload(kPositionPayload);
  int position = 0;
  return payload && absl::SimpleAtoi(std::string(*payload), &position) ? position : 0;
}

}  // namespace gpuagg::engine
