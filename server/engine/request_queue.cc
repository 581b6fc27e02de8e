#include "server/engine/request_queue.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/base/limits.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kReservesPerQueue = 8;
// Nobody gets more than this share of what is left of the reserve, so some always is.
constexpr size_t kTakersPerReserve = 4;
// A message this small may always wait, since the limit on streams bounds their number.
constexpr size_t kMaxUncountedBytes = 64 * kKiB;

}  // namespace

RequestQueue::RequestQueue(size_t limit, size_t waiting_limit)
    : limit_(limit),
      reserve_bytes_(limit / kReservesPerQueue),
      common_(limit - reserve_bytes_),
      reserve_(reserve_bytes_),
      waiting_limit_(waiting_limit),
      waiting_(waiting_limit) {}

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

absl::StatusOr<RequestQueue::Room> RequestQueue::Take(size_t bytes, size_t message_bytes,
                                                      Interruption interruption) {
  if (Room room = FindRoom(bytes)) return room;
  return TakeMore(bytes, message_bytes, interruption);
}

absl::StatusOr<RequestQueue::Room> RequestQueue::TakeMore(size_t bytes, size_t message_bytes,
                                                          Interruption interruption) {
  RETURN_IF_ERROR(TakeFrom(common_, bytes, message_bytes, interruption));
  return Room(&common_, {bytes});
}

absl::Status RequestQueue::TakeFrom(ByteBudget& budget, size_t bytes, size_t message_bytes,
                                    Interruption interruption) {
  if (message_bytes <= kMaxUncountedBytes) return budget.Take(bytes, interruption);
  if (budget.TryTake(bytes)) return absl::OkStatus();
  if (!waiting_.TryTake(message_bytes)) {
    ++refusals_;
    return Busy(absl::StrCat("the queue is full, and at most ", waiting_limit_,
                             " bytes of messages may wait for it"));
  }
  const Room waiting(&waiting_, {message_bytes});
  return budget.Take(bytes, interruption);
}

}  // namespace gpuagg::engine
