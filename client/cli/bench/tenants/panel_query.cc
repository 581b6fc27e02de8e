#include "client/cli/bench/tenants/panel_query.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "absl/time/time.h"

namespace gpuagg::cli {
namespace {

using Scope = Panel::Scope;

// How each time ends in the first variant of a text.
constexpr std::string_view kZeroFraction = ".000000'";

struct Period {
  int64_t start;
  int64_t end;
};

std::string TimeLiteral(int64_t time) {
  return absl::StrCat(
      absl::FormatTime("'%Y-%m-%d %H:%M:%S", absl::FromUnixMicros(time), absl::UTCTimeZone()),
      std::string(kZeroFraction));
}

std::vector<int32_t> DrawTenants(Scope scope, int32_t first, std::mt19937_64& random) {
  std::vector<int32_t> tenants = {first};
  const size_t count = scope == Scope::kTenantList ? 2 + random() % 7 : 1;
  while (tenants.size() < count) {
    const int32_t tenant = Events::TenantAt(static_cast<double>(random() >> 32) * 0x1p-32);
    if (std::ranges::count(tenants, tenant) == 0) tenants.push_back(tenant);
  }
  return tenants;
}

std::vector<Period> DrawPeriods(Scope scope, std::mt19937_64& random) {
  const auto draw_start = [&](int64_t days) {
    const uint64_t seconds = (Events::kYear - days * Events::kDay) / Events::kSecond;
    return Events::kStart + static_cast<int64_t>(random() % seconds) * Events::kSecond;
  };
  const auto days_from = [](int64_t time, int64_t first, int64_t end) {
    return Period{time + first * Events::kDay, time + end * Events::kDay};
  };
  if (scope != Scope::kTwoPeriods) return {days_from(draw_start(30), 0, 30)};
  const int64_t start = draw_start(75);
  return {days_from(start, 0, 15), days_from(start, 60, 75)};
}

std::string Condition(Scope scope, const std::vector<int32_t>& tenants,
                      const std::vector<Period>& periods) {
  const auto during = [&](size_t i) {
    return absl::StrCat("ts >= ", TimeLiteral(periods[i].start), " and ts < ",
                        TimeLiteral(periods[i].end));
  };
  switch (scope) {
    case Scope::kUuidTenant:
      return absl::StrCat("tenant = '", Events::Uuid(tenants[0]), "' and ", during(0));
    case Scope::kTenantList:
      return absl::StrCat("tenant in (", absl::StrJoin(tenants, ", "), ") and ", during(0));
    case Scope::kTwoPeriods:
      return absl::StrCat("tenant = ", tenants[0], " and ((", during(0), ") or (", during(1), "))");
    default:
      return absl::StrCat("tenant = ", tenants[0], " and ", during(0));
  }
}

// The events in a panel's scope.
struct Selection {
  void Add(const EventIndex& index, int32_t tenant, Period period) {
    const auto since = [&](int64_t time) {
      const EventList list = index.Since(tenant, time);
      if (!list.empty()) slack = std::min(slack, index.events().Time(list[0]) - time);
      return list;
    };
    const EventList from_start = since(period.start);
    events.insert(events.end(), from_start.begin(), since(period.end).begin());
  }

  std::vector<uint32_t> events;
  // How many microseconds later all the periods could be, and have the same events.
  int64_t slack = Events::kSecond - 1;
};

}  // namespace

PanelQuery::PanelQuery(const Panel& panel, const EventIndex& index, const TableNames& tables,
                       int32_t tenant, std::mt19937_64& random)
    : panel_(&panel) {
  Selection selection;
  std::string condition;
  EventList list = index.all();
  if (panel.scope == Scope::kWholeTable) {
    condition = "ts >= " + TimeLiteral(Events::kStart - Events::kDay);
  } else {
    const std::vector<int32_t> tenants = DrawTenants(panel.scope, tenant, random);
    const std::vector<Period> periods = DrawPeriods(panel.scope, random);
    for (const int32_t each : tenants) {
      for (const Period period : periods) selection.Add(index, each, period);
    }
    condition = Condition(panel.scope, tenants, periods);
    list = selection.events;
  }
  const std::string argument = panel.draw_argument != nullptr ? panel.draw_argument(random) : "";
  sql_ = absl::Substitute(panel.sql, tables.events, condition, argument, tables.products);
  for (size_t at = sql_.find(kZeroFraction); at != std::string::npos;
       at = sql_.find(kZeroFraction, at + 1)) {
    fraction_ends_.push_back(at + kZeroFraction.size() - 1);
  }
  variant_count_ = selection.slack + 1;
  matched_rows_ = list.size();
  expected_ = panel.answer(index.events(), list, argument);
}

void PanelQuery::WriteSql(uint32_t variant, std::string& sql) const {
  sql = sql_;
  for (uint32_t at : fraction_ends_) {
    for (uint32_t digits = variant % variant_count_; digits > 0; digits /= 10) {
      sql[--at] = static_cast<char>('0' + digits % 10);
    }
  }
}

absl::Status PanelQuery::Check(const Result& result) const {
  const absl::Status status = expected_.Check(result, panel_->types);
  if (status.ok()) return absl::OkStatus();
  return {status.code(), absl::StrCat(status.message(), ", for `", sql_, "`")};
}

}  // namespace gpuagg::cli
