#include "client/cpp/src/send_queue.h"

#include <algorithm>
#include <utility>

#include "client/cpp/src/check.h"
#include "client/cpp/src/encode.h"
#include "client/cpp/src/reserve.h"
#include "client/cpp/src/reuse.h"

namespace gpuagg::internal {
namespace {

// A message of this size makes its fixed costs negligible, and still stays in the cache.
constexpr size_t kMaxBundleBytes = size_t{1} << 20;
// While one stream is writing, another joins in only for this much: smaller messages would cost
// both sides more than they save.
constexpr size_t kSharedLoadBytes = size_t{128} << 10;
constexpr size_t kMaxSpares = 64;
constexpr size_t kMaxSpareMessageBytes = 2 * kMaxBundleBytes;

thread_local bool on_stream_thread = false;

// Encodes the request of the bundle's last entry.
void EncodeLast(const Request& request, RequestBundle& bundle) {
  PendingRequest& entry = bundle.entries.back();
  entry.encoded_start = bundle.message->size();
  EncodeStreamedRequest(request, bundle.IdOf(bundle.entries.size() - 1), *bundle.message);
  entry.encoded_end = bundle.message->size();
}

}  // namespace

absl::Status ClientClosed() { return absl::CancelledError("the client was destroyed"); }

void Complete(PendingRequest& entry, const absl::StatusOr<Result>& result) {
  if (entry.packed != nullptr) return entry.packed->Complete(result);
  entry.callback(result);
  entry.callback = nullptr;
}

SendQueue::SendQueue(const ClientOptions& options)
    : max_pending_bytes_(std::max<size_t>(options.max_pending_bytes, 1)),
      max_message_bytes_(options.max_message_bytes),
      max_bundle_bytes_(std::min(kMaxBundleBytes, options.max_message_bytes)) {}

void SendQueue::EnterStreamThread() { on_stream_thread = true; }

bool SendQueue::OnStreamThread() { return on_stream_thread; }

uint64_t SendQueue::Submit(const Request& request, Callback&& callback) {
  Require(callback != nullptr, "a call was submitted without a callback");
  const absl::StatusOr<size_t> bytes = Measure(request, max_message_bytes_);
  if (!bytes.ok()) {
    callback(bytes.status());
    return 0;
  }

  std::unique_lock lock(mutex_);
  bool open = WaitForRoom(lock);
  if (open && *bytes > max_bundle_bytes_) {
    // A large request is encoded into a bundle of its own, outside the lock, so that other threads
    // do not wait for the copy.
    auto bundle = std::make_unique<RequestBundle>();
    bundle->sequence = ++last_sequence_;
    Charge(*bundle, bundle->entries.emplace_back(), *bytes);
    lock.unlock();
    MakeExclusive(bundle->message);
    ReserveMore(*bundle->message, *bytes);
    EncodeLast(request, *bundle);
    lock.lock();
    open = !closed_;
    if (open) {
      stream_of_bundle_[bundle->sequence] = nullptr;
      bundles_.push_back(std::move(bundle));
    }
  } else if (open) {
    RequestBundle& bundle = BundleWithRoom(*bytes);
    Charge(bundle, bundle.entries.emplace_back(), *bytes);
    EncodeLast(request, bundle);
  }
  if (!open) {
    lock.unlock();
    callback(ClientClosed());
    return 0;
  }
  RequestBundle& bundle = *bundles_.back();
  PendingRequest& entry = bundle.entries.back();
  entry.callback = std::move(callback);
  entry.call_count = CallCount(request);
  WakeStreamIfNeeded();
  return bundle.IdOf(bundle.entries.size() - 1);
}

void SendQueue::SubmitAlone(const Prepared& prepared, const Call& call, Callback&& callback) {
  std::vector<ColumnView> named;
  named.reserve(call.columns.size());
  for (size_t i = 0; i < call.columns.size(); ++i) {
    named.push_back(call.columns[i].WithName(prepared.schema[i].name));
  }
  std::vector<ColumnView> parameters;
  parameters.reserve(call.parameters.size());
  for (const Value& parameter : call.parameters) parameters.push_back(parameter.view());
  Calls calls = {.parameters = parameters, .count = 1};
  if (call.range) {
    calls.row_starts = {&call.range->start, 1};
    calls.row_counts = {&call.range->count, 1};
  }
  Submit({.sql = prepared.sql,
          .columns = named,
          .calls = calls,
          .timeout = prepared.timeout,
          .time_zone = prepared.time_zone},
         std::move(callback));
}

void SendQueue::Submit(const std::shared_ptr<Prepared>& prepared, const Call& call,
                       Callback&& callback) {
  Require(callback != nullptr, "a call was submitted without a callback");
  const absl::StatusOr<size_t> bytes = prepared->Measure(call);
  if (!bytes.ok()) return callback(bytes.status());
  const size_t bytes_alone = *bytes + prepared->overhead_bytes;
  if (bytes_alone > max_bundle_bytes_ || !prepared->may_be_packed) [[unlikely]] {
    return SubmitAlone(*prepared, call, std::move(callback));
  }

  std::unique_lock lock(mutex_);
  if (!WaitForRoom(lock)) {
    lock.unlock();
    return callback(ClientClosed());
  }
  RequestBundle& bundle = BundleWithRoom(bytes_alone);
  if (prepared->open_bundle != bundle.sequence) {
    prepared->open_bundle = bundle.sequence;
    prepared->open_entry = bundle.entries.size();
    PendingRequest& entry = bundle.entries.emplace_back();
    entry.prepared = prepared;
    entry.packed = EmptyPackedCalls(prepared);
    Charge(bundle, entry, prepared->overhead_bytes);
  }
  PendingRequest& entry = bundle.entries[prepared->open_entry];
  entry.packed->Add(call, std::move(callback));
  Charge(bundle, entry, *bytes);
  WakeStreamIfNeeded();
}

void SendQueue::Resubmit(const std::shared_ptr<Prepared>& prepared,
                         std::unique_ptr<PackedCalls> packed) {
  const size_t bytes = prepared->overhead_bytes + packed->MeasureCalls();
  const std::lock_guard lock(mutex_);
  RequestBundle& bundle = BundleWithRoom(bytes);
  PendingRequest& entry = bundle.entries.emplace_back();
  entry.prepared = prepared;
  entry.packed = std::move(packed);
  Charge(bundle, entry, bytes);
  WakeStreamIfNeeded();
}

void SendQueue::Cancel(uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto sender = stream_of_bundle_.find(RequestBundle::SequenceOf(id));
  if (sender == stream_of_bundle_.end()) return;
  cancellations_.push_back(id);
  const auto idle = std::ranges::find(idle_streams_, sender->second);
  if (idle != idle_streams_.end()) Wake(idle);
}

bool SendQueue::WaitForRoom(std::unique_lock<std::mutex>& lock) {
  while (pending_bytes_ >= max_pending_bytes_ && !closed_ && !on_stream_thread) {
    returned_.wait(lock);
  }
  return !closed_;
}

RequestBundle& SendQueue::BundleWithRoom(size_t bytes) {
  if (bundles_.empty() || bundles_.back()->bytes + bytes > max_bundle_bytes_ ||
      bundles_.back()->entries.size() >> RequestBundle::kEntryBits != 0) {
    if (spare_bundles_.empty()) spare_bundles_.push_back(std::make_unique<RequestBundle>());
    std::unique_ptr<RequestBundle> bundle = std::move(spare_bundles_.back());
    spare_bundles_.pop_back();
    bundle->sequence = ++last_sequence_;
    MakeExclusive(bundle->message);
    bundle->message->clear();
    bundle->bytes = 0;
    stream_of_bundle_[bundle->sequence] = nullptr;
    bundles_.push_back(std::move(bundle));
  }
  return *bundles_.back();
}

std::unique_ptr<PackedCalls> SendQueue::EmptyPackedCalls(
    const std::shared_ptr<Prepared>& prepared) {
  for (auto spare = spare_packed_entries_.end(); spare != spare_packed_entries_.begin();) {
    if ((--spare)->prepared != prepared) continue;
    std::unique_ptr<PackedCalls> packed = std::move(spare->packed);
    spare_packed_entries_.erase(spare);
    return packed;
  }
  return std::make_unique<PackedCalls>(*prepared);
}

void SendQueue::Charge(RequestBundle& bundle, PendingRequest& entry, size_t bytes) {
  entry.bytes += bytes;
  bundle.bytes += bytes;
  pending_bytes_ += bytes;
}

bool SendQueue::HasBundleToTake() const {
  return !bundles_.empty() && (writing_streams_ == 0 || bundles_.size() > 1 ||
                               bundles_.front()->bytes >= kSharedLoadBytes);
}

void SendQueue::WakeStreamIfNeeded() {
  if (idle_streams_.empty() || waking_streams_ > 0 || !HasBundleToTake()) return;
  Wake(idle_streams_.begin());
}

void SendQueue::Wake(const std::deque<BidiRpc*>::iterator& idle_stream) {
  ++waking_streams_;
  (*idle_stream)->Wake();
  idle_streams_.erase(idle_stream);
}

void SendQueue::TakeCancellations(const BidiRpc& stream, std::vector<uint64_t>& taken) {
  std::erase_if(cancellations_, [&](uint64_t id) {
    const auto sender = stream_of_bundle_.find(RequestBundle::SequenceOf(id));
    if (sender == stream_of_bundle_.end()) return true;
    if (sender->second != &stream || taken.size() > max_bundle_bytes_ / kOverheadBytes)
      return false;
    taken.push_back(id);
    return true;
  });
}

std::unique_ptr<RequestBundle> SendQueue::Take(BidiRpc& stream,
                                               std::vector<uint64_t>& cancellations) {
  const std::lock_guard lock(mutex_);
  if (closed_) return nullptr;
  TakeCancellations(stream, cancellations);
  if (!cancellations.empty()) {
    ++writing_streams_;
    WakeStreamIfNeeded();
    return nullptr;
  }
  if (!HasBundleToTake()) {
    idle_streams_.push_back(&stream);
    return nullptr;
  }
  std::unique_ptr<RequestBundle> bundle = std::move(bundles_.front());
  bundles_.pop_front();
  stream_of_bundle_[bundle->sequence] = &stream;
  ++writing_streams_;
  WakeStreamIfNeeded();
  return bundle;
}

void SendQueue::Woken() {
  const std::lock_guard lock(mutex_);
  --waking_streams_;
}

void SendQueue::Written() {
  const std::lock_guard lock(mutex_);
  --writing_streams_;
}

void SendQueue::Return(Returns& returns) {
  for (const std::unique_ptr<RequestBundle>& bundle : returns.bundles) {
    bundle->entries.clear();
    if (bundle->message->capacity() > kMaxSpareMessageBytes) bundle->message = nullptr;
  }
  {
    const std::lock_guard lock(mutex_);
    pending_bytes_ -= std::exchange(returns.bytes, 0);
    for (PendingRequest& entry : returns.packed_entries) {
      if (spare_packed_entries_.size() == kMaxSpares)
        spare_packed_entries_.erase(spare_packed_entries_.begin());
      spare_packed_entries_.push_back(std::move(entry));
    }
    for (std::unique_ptr<RequestBundle>& bundle : returns.bundles) {
      stream_of_bundle_.erase(bundle->sequence);
      if (spare_bundles_.size() < kMaxSpares) spare_bundles_.push_back(std::move(bundle));
    }
  }
  returned_.notify_all();
  returns.packed_entries.clear();
  returns.bundles.clear();
}

void SendQueue::WaitUntilEmpty() {
  Require(!on_stream_thread, "Client::Wait was called from a callback");
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [this] { return pending_bytes_ == 0; });
}

void SendQueue::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  idle_streams_.clear();
  returned_.notify_all();
}

void SendQueue::CancelUnsent() {
  std::deque<std::unique_ptr<RequestBundle>> unsent;
  {
    const std::lock_guard lock(mutex_);
    unsent.swap(bundles_);
  }
  for (const std::unique_ptr<RequestBundle>& bundle : unsent) {
    for (PendingRequest& entry : bundle->entries) Complete(entry, ClientClosed());
  }
}

}  // namespace gpuagg::internal
