#include "server/device/opencl/launch_input.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/mutex.h"
#include "server/base/integers.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/base/threads.h"

namespace gpuagg::engine {
namespace {

// Fewer bytes are copied sooner than another thread wakes.
constexpr size_t kMinBytesPerThread = 2 * kMiB;
constexpr size_t kPieceBytes = 512 * kKiB;
// A transfer takes some microseconds to start, in which the bus could have moved a piece.
constexpr size_t kMinPiecesPerTransfer = 4;

// Tells the thread that sends how far the copying has got. Thread-safe.
class Progress {
 public:
  explicit Progress(size_t pieces) : is_copied_(pieces) {}

  void Add(size_t piece) {
    const absl::MutexLock lock(&mutex_);
    is_copied_[piece] = true;
    while (copied_ < is_copied_.size() && is_copied_[copied_]) ++copied_;
  }

  void End() {
    const absl::MutexLock lock(&mutex_);
    has_ended_ = true;
  }

  // Waits until at least the first `wanted` pieces are copied, and returns how many are. Returns 0
  // once no piece is left to copy, or the copying has been given up.
  size_t Await(size_t wanted) {
    const auto is_ready = [&] {
      mutex_.AssertReaderHeld();
      return has_ended_ || copied_ >= wanted;
    };
    const absl::MutexLock lock(&mutex_, absl::Condition(&is_ready));
    return has_ended_ || copied_ == is_copied_.size() ? 0 : copied_;
  }

 private:
  absl::Mutex mutex_;
  std::vector<bool> is_copied_ ABSL_GUARDED_BY(mutex_);
  size_t copied_ ABSL_GUARDED_BY(mutex_) = 0;  // the pieces before the first that is not
  bool has_ended_ ABSL_GUARDED_BY(mutex_) = false;
};

absl::Status SendWhileCopying(Progress& progress, Arena& arena) {
  size_t sent = 0;
  while ((sent = progress.Await(sent + kMinPiecesPerTransfer)) > 0) {
    RETURN_IF_ERROR(arena.SendEarly(sent * kPieceBytes));
  }
  return absl::OkStatus();
}

absl::Status CopyOnThreads(const Packer& packer, char* input, size_t threads, Arena& arena,
                           RevocableAccess& access) {
  const size_t pieces = DivideUp(packer.input_bytes(), kPieceBytes);
  Progress progress(pieces);
  std::atomic<size_t> next = 0;
  const auto copy = [&](size_t /*thread*/) {
    for (size_t piece = next++; piece < pieces; piece = next++) {
      packer.PackGathered(input, piece * kPieceBytes, (piece + 1) * kPieceBytes);
      progress.Add(piece);
    }
  };
  absl::Status copied;
  absl::Status sent;
  // Sending has a thread of its own, since a driver may hang and the access must stay revocable.
  RunInParallel(arena.is_staged() ? 2 : 1, [&](size_t role) {
    if (role == 1) {
      sent = SendWhileCopying(progress, arena);
      return;
    }
    const absl::Cleanup release_sender = [&] { progress.End(); };
    copied = access.Use([&] {
      packer.PackWords(input);
      RunInParallel(threads, copy);
    });
  });
  return copied.ok() ? sent : copied;
}

}  // namespace

absl::Status WriteInput(const Packer& packer, Arena& arena, RevocableAccess& access) {
  const size_t bytes = packer.input_bytes();
  ASSIGN_OR_RETURN(char* input, arena.BeginWrite(bytes));
  if (bytes >= 2 * kMinBytesPerThread) {
    const size_t threads = std::min(bytes / kMinBytesPerThread, MaxThreadsPerCall());
    RETURN_IF_ERROR(CopyOnThreads(packer, input, threads, arena, access));
  } else {
    RETURN_IF_ERROR(access.Use([&] { packer.Pack(input); }));
  }
  return arena.EndWrite(bytes);
}

}  // namespace gpuagg::engine
