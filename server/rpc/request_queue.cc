#include "server/rpc/request_queue.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/core/status.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kReservesPerQueue = 8;
// Nobody gets more than this share of what is left of the reserve, so some always is.
constexpr size_t kTakersPerReserve = 4;

}  // namespace

RequestQueue::RequestQueue(size_t limit)
    : limit_(limit),
      reserve_bytes_(limit / kReservesPerQueue),
      common_(limit - reserve_bytes_),
      reserve_(reserve_bytes_) {}

RequestQueue::Room RequestQueue::FindRoom(size_t bytes) {
  if (common_.TryTake(bytes)) return {&common_, {bytes}};
  const size_t left = reserve_bytes_ - std::min(reserve_bytes_, reserve_.held());
  if (bytes <= left / kTakersPerReserve && reserve_.TryTake(bytes)) return {&reserve_, {bytes}};
  return nullptr;
}

absl::StatusOr<RequestQueue::Room> RequestQueue::TryTake(size_t bytes) {
  if (Room room = FindRoom(bytes)) return room;
  ++refusals_;
  return Busy(absl::StrCat("the queue is full: it holds at most ", limit_, " bytes"));
}

absl::StatusOr<RequestQueue::Room> RequestQueue::Take(size_t bytes, Interruption interruption) {
  if (Room room = FindRoom(bytes)) return room;
  return TakeMore(bytes, interruption);
}

absl::StatusOr<RequestQueue::Room> RequestQueue::TakeMore(size_t bytes, Interruption interruption) {
  RETURN_IF_ERROR(common_.Take(bytes, interruption));
  return Room(&common_, {bytes});
}

}  // namespace gpuagg::engine
