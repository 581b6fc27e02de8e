#include "server/engine/request_queue.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "server/base/limits.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kReservesPerQueue = 8;
// A session gets at most this fraction of what is left of the reserve, so it never runs out.
constexpr size_t kTakersPerReserve = 4;
// A message this small may always wait, since the limit on sessions bounds their number.
constexpr size_t kMaxUncountedBytes = 64 * kKiB;

}  // namespace

RequestQueue::RequestQueue(size_t limit, size_t waiting_limit)
    : limit_(limit),
      reserve_bytes_(limit / kReservesPerQueue),
      common_(limit - reserve_bytes_),
      reserve_(reserve_bytes_),
      waiting_limit_(waiting_limit),
      waiting_(waiting_limit) {}

RequestQueue::Reservation RequestQueue::Find(size_t bytes) {
  if (common_.TryTake(bytes)) return {&common_, {bytes}};
  const size_t left = reserve_bytes_ - std::min(reserve_bytes_, reserve_.held());
  if (bytes <= left / kTakersPerReserve && reserve_.TryTake(bytes)) return {&reserve_, {bytes}};
  return nullptr;
}

absl::StatusOr<RequestQueue::Reservation> RequestQueue::TryTake(size_t bytes) {
  if (Reservation reservation = Find(bytes)) return reservation;
  ++refusals_;
  return Busy(absl::StrCat("the queue is full: it holds at most ", limit_, " bytes"));
}

absl::StatusOr<RequestQueue::Reservation> RequestQueue::Take(size_t bytes, size_t message_bytes,
                                                             Interruption interruption) {
  if (Reservation reservation = Find(bytes)) return reservation;
  return TakeMore(bytes, message_bytes, interruption);
}

absl::StatusOr<RequestQueue::Reservation> RequestQueue::TakeMore(size_t bytes, size_t message_bytes,
                                                                 Interruption interruption) {
  RETURN_IF_ERROR(TakeFrom(common_, bytes, message_bytes, interruption));
  return Reservation(&common_, {bytes});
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
  const Reservation waiting(&waiting_, {message_bytes});
  return budget.Take(bytes, interruption);
}

}  // namespace gpuagg::engine
