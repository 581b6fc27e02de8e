#include "client/cli/bench/timed_run.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <csignal>

namespace gpuagg::cli {
namespace {

std::atomic<uint64_t> last_run_id = 0;
std::atomic<int> stop_signal = 0;

void NoteSignal(int signal) {
  stop_signal = signal;
  std::signal(signal, SIG_DFL);
}

}  // namespace

void EndRunsOnSignals() {
  for (const int signal : {SIGHUP, SIGINT, SIGPIPE, SIGTERM}) {
    if (std::signal(signal, NoteSignal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

absl::Status CheckNotInterrupted() {
  return stop_signal == 0 ? absl::OkStatus() : absl::CancelledError("interrupted");
}

void DieIfInterrupted() {
  if (stop_signal != 0) std::raise(stop_signal);
}

void Histogram::Add(Clock::duration duration) {
  const uint64_t nanoseconds = std::chrono::nanoseconds(duration).count();
  const uint64_t shift = std::bit_width(nanoseconds >> (kFineBits + 1));
  ++buckets_[(shift << kFineBits) + (nanoseconds >> shift)];
  ++count_;
}

void Histogram::Merge(const Histogram& other) {
  for (size_t i = 0; i < buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
  count_ += other.count_;
}

double Histogram::PercentileMs(double percent) const {
  const auto rank = static_cast<uint64_t>(std::ceil(static_cast<double>(count_) * percent / 100));
  int bucket = 0;
  for (uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
  const int shift = std::max((bucket >> kFineBits) - 1, 0);
  return std::ldexp(bucket - (shift << kFineBits) + 0.5, shift) / 1e6;
}

void Measurements::AddTiming(Clock::duration end_to_end, const Execution& execution) {
  latency.Add(end_to_end);
  launches += execution.launches;
  queue_time += execution.queue_time;
  kernel_time += execution.kernel_time;
  if (device.empty()) device = execution.device;
}

TimedRun::TimedRun(double seconds)
    : id_(++last_run_id),
      deadline_(start_ + std::chrono::duration_cast<Clock::duration>(
                             std::chrono::duration<double>(seconds))) {}

bool TimedRun::IsOver(Clock::time_point now) const {
  return now >= deadline_ || failed_ || stop_signal != 0;
}

Measurements& TimedRun::measured() {
  thread_local uint64_t run_id = 0;
  thread_local Measurements* own = nullptr;
  if (run_id != id_ || own == nullptr) [[unlikely]] {
    const std::lock_guard lock(mutex_);
    own = &per_thread_.emplace_back();
    run_id = id_;
  }
  return *own;
}

void TimedRun::Fail(const absl::Status& error) {
  const std::lock_guard lock(mutex_);
  error_.Update(error);
  failed_ = true;
}

absl::StatusOr<Measurements> TimedRun::Total() {
  const std::lock_guard lock(mutex_);
  error_.Update(CheckNotInterrupted());
  if (!error_.ok()) return error_;
  const Clock::time_point end = Clock::now();
  Measurements total;
  for (const Measurements& measured : per_thread_) {
    total.calls += measured.calls;
    total.matched_rows += measured.matched_rows;
    total.checking_time += measured.checking_time;
    total.launches += measured.launches;
    total.latency.Merge(measured.latency);
    total.queue_time += measured.queue_time;
    total.kernel_time += measured.kernel_time;
    if (total.device.empty()) total.device = measured.device;
  }
  total.seconds = std::chrono::duration<double>(end - start_ - total.checking_time).count();
  return total;
}

}  // namespace gpuagg::cli
