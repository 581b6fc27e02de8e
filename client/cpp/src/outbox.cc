#include "client/cpp/src/outbox.h"

#include <algorithm>
#include <utility>

#include "client/cpp/src/check.h"
#include "client/cpp/src/encode.h"
#include "client/cpp/src/reserve.h"
#include "client/cpp/src/reuse.h"

namespace gpuagg::internal {
namespace {

// Large enough that a message's fixed costs vanish, and small enough to stay in the cache.
constexpr size_t kMaxParcelBytes = size_t{1} << 20;
// While one stream is writing, another joins in only for this much: smaller messages would cost
// both sides more than they save.
constexpr size_t kSharedLoadBytes = size_t{128} << 10;
constexpr size_t kMaxSpares = 64;
constexpr size_t kMaxSpareMessageBytes = 2 * kMaxParcelBytes;

thread_local bool on_stream_thread = false;

// Encodes the request of the parcel's last entry.
void EncodeLast(const Request& request, Parcel& parcel) {
  Entry& entry = parcel.entries.back();
  entry.encoded_start = parcel.message->size();
  EncodeStreamedRequest(request, parcel.IdOf(parcel.entries.size() - 1), *parcel.message);
  entry.encoded_end = parcel.message->size();
}

}  // namespace

absl::Status ClientClosed() { return absl::CancelledError("the client was destroyed"); }

void Complete(Entry& entry, const absl::StatusOr<Result>& result) {
  if (entry.pack != nullptr) return entry.pack->Complete(result);
  entry.callback(result);
  entry.callback = nullptr;
}

Outbox::Outbox(const ClientOptions& options)
    : max_pending_bytes_(std::max<size_t>(options.max_pending_bytes, 1)),
      max_message_bytes_(options.max_message_bytes),
      max_parcel_bytes_(std::min(kMaxParcelBytes, options.max_message_bytes)) {}

void Outbox::EnterStreamThread() { on_stream_thread = true; }

bool Outbox::OnStreamThread() { return on_stream_thread; }

uint64_t Outbox::Submit(const Request& request, Callback&& callback) {
  Require(callback != nullptr, "a call was submitted without a callback");
  const absl::StatusOr<size_t> bytes = Measure(request, max_message_bytes_);
  if (!bytes.ok()) {
    callback(bytes.status());
    return 0;
  }

  std::unique_lock lock(mutex_);
  bool open = WaitForRoom(lock);
  if (open && *bytes > max_parcel_bytes_) {
    // Others should not wait for so long a copy, so it gets a parcel that they cannot yet see.
    auto parcel = std::make_unique<Parcel>();
    parcel->sequence = ++last_sequence_;
    Charge(*parcel, parcel->entries.emplace_back(), *bytes);
    lock.unlock();
    MakeExclusive(parcel->message);
    ReserveMore(*parcel->message, *bytes);
    EncodeLast(request, *parcel);
    lock.lock();
    open = !closed_;
    if (open) {
      carriers_[parcel->sequence] = nullptr;
      parcels_.push_back(std::move(parcel));
    }
  } else if (open) {
    Parcel& parcel = ParcelWithRoom(*bytes);
    Charge(parcel, parcel.entries.emplace_back(), *bytes);
    EncodeLast(request, parcel);
  }
  if (!open) {
    lock.unlock();
    callback(ClientClosed());
    return 0;
  }
  Parcel& parcel = *parcels_.back();
  Entry& entry = parcel.entries.back();
  entry.callback = std::move(callback);
  entry.call_count = CallCount(request);
  WakeStreamIfNeeded();
  return parcel.IdOf(parcel.entries.size() - 1);
}

void Outbox::SubmitAlone(const Prepared& prepared, const Call& call, Callback&& callback) {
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
  Submit({.sql = prepared.sql, .columns = named, .calls = calls, .timeout = prepared.timeout},
         std::move(callback));
}

void Outbox::Submit(const std::shared_ptr<Prepared>& prepared, const Call& call,
                    Callback&& callback) {
  Require(callback != nullptr, "a call was submitted without a callback");
  const absl::StatusOr<size_t> bytes = prepared->Measure(call);
  if (!bytes.ok()) return callback(bytes.status());
  const size_t bytes_alone = *bytes + prepared->empty_pack_bytes;
  if (bytes_alone > max_parcel_bytes_ || !prepared->may_be_packed) [[unlikely]] {
    return SubmitAlone(*prepared, call, std::move(callback));
  }

  std::unique_lock lock(mutex_);
  if (!WaitForRoom(lock)) {
    lock.unlock();
    return callback(ClientClosed());
  }
  Parcel& parcel = ParcelWithRoom(bytes_alone);
  if (prepared->open_parcel != parcel.sequence) {
    prepared->open_parcel = parcel.sequence;
    prepared->open_entry = parcel.entries.size();
    Entry& entry = parcel.entries.emplace_back();
    entry.prepared = prepared;
    entry.pack = EmptyPack(prepared);
    Charge(parcel, entry, prepared->empty_pack_bytes);
  }
  Entry& entry = parcel.entries[prepared->open_entry];
  entry.pack->Add(call, std::move(callback));
  Charge(parcel, entry, *bytes);
  WakeStreamIfNeeded();
}

void Outbox::Resubmit(const std::shared_ptr<Prepared>& prepared, std::unique_ptr<Pack> pack) {
  const size_t bytes = prepared->empty_pack_bytes + pack->MeasureCalls();
  const std::lock_guard lock(mutex_);
  Parcel& parcel = ParcelWithRoom(bytes);
  Entry& entry = parcel.entries.emplace_back();
  entry.prepared = prepared;
  entry.pack = std::move(pack);
  Charge(parcel, entry, bytes);
  WakeStreamIfNeeded();
}

void Outbox::Cancel(uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto carrier = carriers_.find(Parcel::SequenceOf(id));
  if (carrier == carriers_.end()) return;
  cancellations_.push_back(id);
  const auto idle = std::ranges::find(idle_streams_, carrier->second);
  if (idle != idle_streams_.end()) Wake(idle);
}

bool Outbox::WaitForRoom(std::unique_lock<std::mutex>& lock) {
  while (pending_bytes_ >= max_pending_bytes_ && !closed_ && !on_stream_thread) {
    returned_.wait(lock);
  }
  return !closed_;
}

Parcel& Outbox::ParcelWithRoom(size_t bytes) {
  if (parcels_.empty() || parcels_.back()->bytes + bytes > max_parcel_bytes_ ||
      parcels_.back()->entries.size() >> Parcel::kEntryBits != 0) {
    if (spare_parcels_.empty()) spare_parcels_.push_back(std::make_unique<Parcel>());
    std::unique_ptr<Parcel> parcel = std::move(spare_parcels_.back());
    spare_parcels_.pop_back();
    parcel->sequence = ++last_sequence_;
    MakeExclusive(parcel->message);
    parcel->message->clear();
    parcel->bytes = 0;
    carriers_[parcel->sequence] = nullptr;
    parcels_.push_back(std::move(parcel));
  }
  return *parcels_.back();
}

std::unique_ptr<Pack> Outbox::EmptyPack(const std::shared_ptr<Prepared>& prepared) {
  for (auto spare = spare_packs_.end(); spare != spare_packs_.begin();) {
    if ((--spare)->prepared != prepared) continue;
    std::unique_ptr<Pack> pack = std::move(spare->pack);
    spare_packs_.erase(spare);
    return pack;
  }
  return std::make_unique<Pack>(*prepared);
}

void Outbox::Charge(Parcel& parcel, Entry& entry, size_t bytes) {
  entry.bytes += bytes;
  parcel.bytes += bytes;
  pending_bytes_ += bytes;
}

bool Outbox::HasParcelToTake() const {
  return !parcels_.empty() && (writing_streams_ == 0 || parcels_.size() > 1 ||
                               parcels_.front()->bytes >= kSharedLoadBytes);
}

void Outbox::WakeStreamIfNeeded() {
  if (idle_streams_.empty() || waking_streams_ > 0 || !HasParcelToTake()) return;
  Wake(idle_streams_.begin());
}

void Outbox::Wake(const std::deque<Duplex*>::iterator& idle_stream) {
  ++waking_streams_;
  (*idle_stream)->Wake();
  idle_streams_.erase(idle_stream);
}

void Outbox::TakeCancellations(const Duplex& stream, std::vector<uint64_t>& taken) {
  std::erase_if(cancellations_, [&](uint64_t id) {
    const auto carrier = carriers_.find(Parcel::SequenceOf(id));
    if (carrier == carriers_.end()) return true;
    if (carrier->second != &stream || taken.size() > max_parcel_bytes_ / kOverheadBytes)
      return false;
    taken.push_back(id);
    return true;
  });
}

std::unique_ptr<Parcel> Outbox::Take(Duplex& stream, std::vector<uint64_t>& cancellations) {
  const std::lock_guard lock(mutex_);
  if (closed_) return nullptr;
  TakeCancellations(stream, cancellations);
  if (!cancellations.empty()) {
    ++writing_streams_;
    WakeStreamIfNeeded();
    return nullptr;
  }
  if (!HasParcelToTake()) {
    idle_streams_.push_back(&stream);
    return nullptr;
  }
  std::unique_ptr<Parcel> parcel = std::move(parcels_.front());
  parcels_.pop_front();
  carriers_[parcel->sequence] = &stream;
  ++writing_streams_;
  WakeStreamIfNeeded();
  return parcel;
}

void Outbox::Woken() {
  const std::lock_guard lock(mutex_);
  --waking_streams_;
}

void Outbox::Written() {
  const std::lock_guard lock(mutex_);
  --writing_streams_;
}

void Outbox::Return(Returns& returns) {
  for (const std::unique_ptr<Parcel>& parcel : returns.parcels) {
    parcel->entries.clear();
    if (parcel->message->capacity() > kMaxSpareMessageBytes) parcel->message = nullptr;
  }
  {
    const std::lock_guard lock(mutex_);
    pending_bytes_ -= std::exchange(returns.bytes, 0);
    for (Entry& entry : returns.packs) {
      if (spare_packs_.size() == kMaxSpares) spare_packs_.erase(spare_packs_.begin());
      spare_packs_.push_back(std::move(entry));
    }
    for (std::unique_ptr<Parcel>& parcel : returns.parcels) {
      carriers_.erase(parcel->sequence);
      if (spare_parcels_.size() < kMaxSpares) spare_parcels_.push_back(std::move(parcel));
    }
  }
  returned_.notify_all();
  returns.packs.clear();
  returns.parcels.clear();
}

void Outbox::WaitUntilEmpty() {
  Require(!on_stream_thread, "Client::Wait was called from a callback");
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [this] { return pending_bytes_ == 0; });
}

void Outbox::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  idle_streams_.clear();
  returned_.notify_all();
}

void Outbox::CancelUnsent() {
  std::deque<std::unique_ptr<Parcel>> unsent;
  {
    const std::lock_guard lock(mutex_);
    unsent.swap(parcels_);
  }
  for (const std::unique_ptr<Parcel>& parcel : unsent) {
    for (Entry& entry : parcel->entries) Complete(entry, ClientClosed());
  }
}

}  // namespace gpuagg::internal
