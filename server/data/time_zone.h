#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

// A *time zone* relates *instants*, which are timestamptz values, to *local times*, which are
// timestamps. Its *offset* is the local time less the instant, and changes at each *transition*.
// A zone is a fixed offset, or has a name in the system's database, which Abseil reads.
//
// Either conversion adds a *shift* to the time. A ShiftTable gives that shift for any time, and is
// how a kernel gets a zone.

namespace gpuagg::engine {

// All its numbers are microseconds.
struct ShiftTable {
  // Where the time is in `starts`. REQUIRES: it is before `end`.
  size_t PlaceOf(int64_t time) const;
  int64_t ShiftAt(int64_t time) const;

  // shifts[i] holds from starts[i] on. The first start is the least int64.
  std::vector<int64_t> starts;
  std::vector<int64_t> shifts;
  // The 400 years before this time repeat for ever, as the calendar does.
  int64_t end = 0;
};

// Cheap to copy, and thread-safe. The default is UTC.
class TimeZone {
 public:
  // A local time that the clocks skip has the offset from before the transition, and one that they
  // repeat has the offset from after it, as in PostgreSQL.
  enum class Direction : uint8_t { kToLocal, kFromLocal };

  TimeZone() = default;

  // None if the offset is a week or more.
  static std::optional<TimeZone> Fixed(int64_t seconds_east);
  // Finds a name such as "Europe/Paris", in any case, among those that the database had when it was
  // first used. Any text is safe, since it never becomes a path.
  static std::optional<TimeZone> InDatabase(absl::string_view name);
  // REQUIRES: some zone of this process has the id.
  static TimeZone WithId(int id) { return TimeZone(id); }

  // Below 2^22. It differs from one process to the next, so it must not be stored.
  int id() const { return id_; }
  bool is_utc() const { return id_ == 0; }
  // The database's name, or a fixed offset such as "<+05:30>-05:30", or "UTC".
  std::string name() const;

  int64_t ShiftAt(Direction direction, int64_t time) const;
  // Null for a fixed offset. It lasts as long as the process.
  const ShiftTable* table(Direction direction) const;

  bool operator==(const TimeZone&) const = default;

 private:
  explicit TimeZone(int id) : id_(id) {}

  int id_ = 0;
};

// An offset as PostgreSQL writes it: "+01", "-03:30" or "+00:09:21".
std::string FormatOffset(int64_t seconds_east);

}  // namespace gpuagg::engine
