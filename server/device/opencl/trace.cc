#include "server/device/opencl/trace.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <iostream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace gpuagg::engine {
namespace {

constexpr absl::string_view kEnd = "\n]\n";
// Two clocks drift apart by less than one part in this many.
constexpr int64_t kDriftDivisor = 10'000;

std::string NameEvent(const char* what, int process, int thread, std::string name) {
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isprint(c) || c == '"' || c == '\\'; }, ' ');
  return absl::StrFormat(
      ",\n"
      R"({"ph":"M","name":"%s","pid":%d,"tid":%d,"args":{"name":"%s"}})",
      what, process, thread, name);
}

// Perfetto takes thread ids to be unique among all processes.
int ThreadOf(int process, int slot) { return 1000 * process + slot; }

}  // namespace

absl::StatusOr<std::shared_ptr<TraceFile>> TraceFile::Create(const std::string& path) {
  std::ofstream file(path);
  if (!file) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot write the trace to ", path, ": ", std::strerror(errno)));
  }
  auto trace = std::make_shared<TraceFile>(std::move(file));
  trace->Append(R"([{"ph":"M","name":"process_name","pid":0,"args":{"name":"gpuagg-server"}})");
  return trace;
}

int64_t TraceFile::NanosecondsSinceStart() const {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start_).count();
}

int TraceFile::NewProcess() {
  const absl::MutexLock lock(&mutex_);
  return ++processes_;
}

void TraceFile::Append(const std::string& events) {
  const absl::MutexLock lock(&mutex_);
  if (!file_.is_open()) return;
  file_ << events << kEnd;
  bytes_ += events.size();
  // Flushes, and leaves the closing bracket to be overwritten.
  file_.seekp(static_cast<std::streamoff>(bytes_));
  if (file_ && bytes_ < kMaxBytes) return;
  std::cerr << "the trace ends here: "
            << (file_ ? "it has reached 1 GiB" : "its file cannot be written") << "\n";
  file_.close();
}

Timeline::Timeline(std::shared_ptr<TraceFile> file, const DeviceInfo& device)
    : file_(std::move(file)), process_(file_->NewProcess()), track_ends_(device.slots) {
  std::string events = NameEvent("process_name", process_, 0, device.name);
  for (int slot = 0; slot < device.slots; ++slot) {
    events +=
        NameEvent("thread_name", process_, ThreadOf(process_, slot), absl::StrCat("queue ", slot));
  }
  file_->Append(events);
}

// OpenCL 1.2 cannot read both clocks at once. The host always learns of an end late, so the least
// difference seen is the best; it may creep up as fast as clocks drift.
int64_t Timeline::ClockOffset(cl_ulong just_passed) {
  const absl::MutexLock lock(&mutex_);
  const int64_t now = file_->NanosecondsSinceStart();
  const int64_t seen = now - static_cast<int64_t>(just_passed);
  const int64_t creep = (now - std::exchange(offset_time_, now)) / kDriftDivisor;
  offset_ = std::min(seen, offset_.value_or(seen) + creep);
  return *offset_;
}

void Timeline::Add(int slot, std::span<const Command> commands) {
  const int64_t offset = ClockOffset(commands.back().end);
  std::string events;
  int64_t& end = track_ends_[slot];
  for (const Command& command : commands) {
    // The offset may just have dropped, and Perfetto cannot show slices that overlap on a track.
    const int64_t start = std::max(static_cast<int64_t>(command.start) + offset, end);
    end = std::max(static_cast<int64_t>(command.end) + offset, start);
    absl::StrAppendFormat(&events,
                          ",\n"
                          R"({"ph":"X","name":"%s","pid":%d,"tid":%d,"ts":%.3f,"dur":%.3f})",
                          command.name, process_, ThreadOf(process_, slot),
                          static_cast<double>(start) / 1e3, static_cast<double>(end - start) / 1e3);
  }
  file_->Append(events);
}

}  // namespace gpuagg::engine
