#include "server/data/time_zone.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "kernels/functions/calendar.h"

namespace gpuagg::engine {
namespace {

namespace fs = std::filesystem;
using kernels::kMicrosPerSecond;

// Ids from 1 are the database's zones. A fixed offset's id is kFixedIds plus its seconds.
constexpr int kWeekSeconds = 7 * 86400;
constexpr int kFixedIds = 2 * kWeekSeconds;

bool IsNamed(int id) { return id > 0 && id <= kWeekSeconds; }
int SecondsOfFixed(int id) { return id == 0 ? 0 : id - kFixedIds; }

struct Tables {
  ShiftTable to_local;
  ShiftTable from_local;
};

Tables TablesOf(const absl::TimeZone& zone) {
  constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  const auto offset_at = [&](absl::Time time) { return zone.At(time).offset * kMicrosPerSecond; };
  absl::Time time = absl::FromUnixMicros(kernels::kFirstTimestamp);
  Tables tables{{{kLeast}, {offset_at(time)}}, {{kLeast}, {-offset_at(time)}}};
  for (absl::TimeZone::CivilTransition next; zone.NextTransition(time, &next);) {
    // The transition's first local time may also occur earlier, or later.
    const absl::TimeZone::TimeInfo instants = zone.At(next.to);
    const absl::Time transition =
        instants.pre > time && next.to > next.from ? instants.pre : instants.post;
    if (transition <= time) break;
    time = transition;
    const int64_t offset = offset_at(time);
    if (offset == tables.to_local.shifts.back()) continue;
    tables.to_local.starts.push_back(absl::ToUnixMicros(time));
    tables.to_local.shifts.push_back(offset);
    tables.from_local.starts.push_back(absl::ToUnixMicros(time) + offset);
    tables.from_local.shifts.push_back(-offset);
  }
  // Abseil lists 400 years of a rule that has no end. No other zone has a transition so late.
  const bool repeats = time > absl::FromCivil(absl::CivilYear(2370), absl::UTCTimeZone());
  for (ShiftTable* table : {&tables.to_local, &tables.from_local}) {
    table->end = repeats ? table->starts.back() : std::numeric_limits<int64_t>::max();
  }
  return tables;
}

// Abseil would open any path as a zone, and remembers every name that it was given. So it is only
// given the names that are listed here.
class Database {
 public:
  static Database& Get() {
    static auto* const database = new Database;
    return *database;
  }

  // Loads the zone, and returns its id.
  std::optional<int> Find(absl::string_view name) {
    const auto found = ids_.find(absl::AsciiStrToLower(name));
    if (found == ids_.end()) return std::nullopt;
    Entry& entry = entries_[found->second - 1];
    if (entry.tables.load(std::memory_order_acquire) != nullptr) return found->second;
    const std::lock_guard lock(mutex_);
    if (entry.owned == nullptr) {
      absl::TimeZone zone;
      if (!absl::LoadTimeZone(entry.name, &zone)) return std::nullopt;
      entry.owned = std::make_unique<const Tables>(TablesOf(zone));
      entry.tables.store(entry.owned.get(), std::memory_order_release);
    }
    return found->second;
  }

  // REQUIRES: Find() has returned the id.
  const std::string& name(int id) const { return entries_[id - 1].name; }
  const Tables& tables(int id) const {
    return *entries_[id - 1].tables.load(std::memory_order_acquire);
  }

 private:
  struct Entry {
    std::string name;
    std::unique_ptr<const Tables> owned;
    std::atomic<const Tables*> tables = nullptr;
  };

  Database() {
    const char* folder = std::getenv("TZDIR");  // NOLINT(concurrency-mt-unsafe): Abseil's choice
    const fs::path root = folder != nullptr && *folder != '\0' ? folder : "/usr/share/zoneinfo";
    std::error_code error;
    for (fs::recursive_directory_iterator file(root, error), end; !error && file != end;
         file.increment(error)) {
      std::string name = file->path().lexically_relative(root).string();
      // A zone's name starts with a capital. That leaves out the machine's own "localtime", and the
      // copies under "right", which count leap seconds.
      std::error_code is_broken;
      if (!absl::ascii_isupper(name[0]) || !file->is_regular_file(is_broken)) continue;
      entries_.emplace_back().name = name;
      ids_.emplace(absl::AsciiStrToLower(name), static_cast<int>(entries_.size()));
    }
  }

  std::deque<Entry> entries_;
  std::map<std::string, int> ids_;  // by the name in lower case
  std::mutex mutex_;
};

}  // namespace

size_t ShiftTable::PlaceOf(int64_t time) const {
  return std::ranges::upper_bound(starts, time) - starts.begin() - 1;
}

int64_t ShiftTable::ShiftAt(int64_t time) const {
  return shifts[PlaceOf(kernels::timestamp_fold(time, end))];
}

std::optional<TimeZone> TimeZone::Fixed(int64_t seconds_east) {
  if (seconds_east <= -kWeekSeconds || seconds_east >= kWeekSeconds) return std::nullopt;
  return TimeZone(seconds_east == 0 ? 0 : kFixedIds + static_cast<int>(seconds_east));
}

std::optional<TimeZone> TimeZone::InDatabase(absl::string_view name) {
  const std::optional<int> id = Database::Get().Find(name);
  if (!id) return std::nullopt;
  const std::vector<int64_t>& offsets = Database::Get().tables(*id).to_local.shifts;
  return offsets.size() == 1 ? Fixed(offsets[0] / kMicrosPerSecond) : TimeZone(*id);
}

std::string TimeZone::name() const {
  if (is_utc()) return "UTC";
  if (IsNamed(id_)) return Database::Get().name(id_);
  const int seconds = SecondsOfFixed(id_);
  return absl::StrCat("<", FormatOffset(seconds), ">", FormatOffset(-seconds));
}

int64_t TimeZone::ShiftAt(Direction direction, int64_t time) const {
  if (IsNamed(id_)) return table(direction)->ShiftAt(time);
  return SecondsOfFixed(id_) * (direction == Direction::kToLocal ? 1 : -1) * kMicrosPerSecond;
}

const ShiftTable* TimeZone::table(Direction direction) const {
  if (!IsNamed(id_)) return nullptr;
  const Tables& tables = Database::Get().tables(id_);
  return direction == Direction::kToLocal ? &tables.to_local : &tables.from_local;
}

std::string FormatOffset(int64_t seconds_east) {
  const int64_t seconds = std::abs(seconds_east);
  std::string text = absl::StrFormat("%c%02d", seconds_east < 0 ? '-' : '+', seconds / 3600);
  if (seconds % 3600 != 0) absl::StrAppendFormat(&text, ":%02d", seconds / 60 % 60);
  if (seconds % 60 != 0) absl::StrAppendFormat(&text, ":%02d", seconds % 60);
  return text;
}

}  // namespace gpuagg::engine
