#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "client/cli/bench/datasets.h"
#include "client/cli/bench/random_column.h"

namespace gpuagg::cli {

// A year of a multi-tenant application's events, in the order in which they happened.
extern const Dataset kEvents;
// The times and amounts of the same events, with each tenant named by a uuid.
extern const Dataset kUuidEvents;
// A row for each product, whose `id` is an event's `product`.
extern const Dataset kCatalog;

// The columns of `events`, as functions of an event's index. Money is in hundredths, and times are
// in microseconds since 1970. tests/bench/duckdb_events.py has the same steps in SQL.
class Events {
 public:
  static constexpr int64_t kSecond = 1'000'000;
  static constexpr int64_t kDay = 86'400 * kSecond;
  static constexpr int64_t kStart = 20'089 * kDay;  // 2025-01-01
  static constexpr int64_t kYear = 365 * kDay;

  // Tenants count from 1, and the others from 0. Each is less than its constant.
  static constexpr int32_t kTenants = 5000;
  static constexpr int32_t kProducts = 100'000;
  static constexpr int32_t kPeople = 4'000'000;
  static constexpr int32_t kPages = 1'000'000;

  static constexpr std::array<std::string_view, 40> kCountries = {
      "US", "IN", "DE", "GB", "BR", "FR", "JP", "CA", "AU", "ES", "IT", "MX", "NL", "KR",
      "ID", "PL", "SE", "TR", "CH", "AR", "BE", "NO", "AT", "DK", "ZA", "IE", "SG", "FI",
      "PT", "NZ", "CZ", "IL", "CL", "RO", "VN", "TH", "NG", "GR", "HU", "KE"};
  static constexpr std::array<std::string_view, 5> kStatuses = {"paid", "pending", "failed",
                                                                "refunded", "cancelled"};
  static constexpr std::array<std::string_view, 5> kCategories = {"apparel", "books", "electronics",
                                                                  "food", "home"};

  // For u from 0 up to 1. Tenant 1 has 8% of the events, and the last has 0.002%.
  static int32_t TenantAt(double u) { return static_cast<int32_t>(std::pow(kTenants, u)); }
  static std::string Uuid(int32_t tenant);
  // Returns an index into kCategories.
  static int32_t CategoryOf(int32_t product) {
    return RandomColumn(0, 0).Below(kCategories.size(), product);
  }
  // Appends a path such as /blog/garden-tools/4217.
  static void AppendPage(int32_t page, std::string& text);

  explicit Events(const DataOptions& options)
      : count_(options.row_count / options.copies), seed_(options.seed) {}

  size_t count() const { return count_; }

  // Each event is later than the one before it.
  int64_t Time(size_t event) const {
    return kStart + static_cast<int64_t>(event) * step_ + delay_.Below(max_delay_, event);
  }
  int32_t Tenant(size_t event) const { return TenantAt(tenant_.Bits(event) * 0x1p-32); }
  int32_t Product(size_t event) const { return Popular<kProducts>(product_, hot_product_, event); }
  int32_t Person(size_t event) const { return Popular<kPeople>(person_, hot_person_, event); }
  int32_t Page(size_t event) const { return Popular<kPages>(page_, hot_page_, event); }

  // These two are indexes into the lists above, whose first entries are the most common.
  int32_t Country(size_t event) const {
    const int64_t draw = country_.Below(1 << 16, event);
    return static_cast<int32_t>(draw * draw * std::ssize(kCountries) >> 32);
  }
  int32_t Status(size_t event) const {
    const int32_t percent = status_.Below(100, event);
    return static_cast<int32_t>(
        std::ranges::count_if(std::array{70, 85, 93, 98}, [=](int end) { return percent >= end; }));
  }

  // Most amounts and latencies are small, with a long tail.
  int64_t Amount(size_t event) const {
    return 1 + (amount_.Below(1'000'000, event) >> small_amount_.Below(8, event));
  }
  double LatencyMs(size_t event) const {
    return (latency_.Below(1 << 30, event) >> low_latency_.Below(8, event)) / 1e5;
  }

  // More than half of each of these are NULL.
  std::optional<int16_t> Rating(size_t event) const {
    const int32_t stars = 1 + rating_.Below(16, event);
    return stars <= 5 ? std::optional<int16_t>(stars) : std::nullopt;
  }
  std::optional<int64_t> Discount(size_t event) const {
    const int64_t discount = discount_.Below(12'500, event);
    return discount < 5000 ? std::optional(discount) : std::nullopt;
  }

 private:
  // Half the events have any value, which makes many groups. The others favour a few values, about
  // as Zipf's law does, which makes hot groups. The product scatters those among the rest.
  template <uint32_t kCount>
  static int32_t Popular(RandomColumn value, RandomColumn heat, size_t event) {
    constexpr int kBits = std::bit_width(kCount) - 2;
    const int shift = std::max(heat.Below(2 * kBits, event) - kBits + 1, 0);
    const uint64_t rank = 1 + (value.Below(kCount, event) >> shift);
    return static_cast<int32_t>(rank * 2'654'435'761 % kCount);
  }

  size_t count_;
  uint64_t seed_;
  int64_t step_ = kYear / static_cast<int64_t>(count_);
  uint32_t max_delay_ = std::min<int64_t>(step_, 1 << 30);
  RandomColumn delay_{seed_, 0};
  RandomColumn tenant_{seed_, 1};
  RandomColumn product_{seed_, 2};
  RandomColumn hot_product_{seed_, 3};
  RandomColumn person_{seed_, 4};
  RandomColumn hot_person_{seed_, 5};
  RandomColumn page_{seed_, 6};
  RandomColumn hot_page_{seed_, 7};
  RandomColumn country_{seed_, 8};
  RandomColumn status_{seed_, 9};
  RandomColumn amount_{seed_, 10};
  RandomColumn small_amount_{seed_, 11};
  RandomColumn latency_{seed_, 12};
  RandomColumn low_latency_{seed_, 13};
  RandomColumn rating_{seed_, 14};
  RandomColumn discount_{seed_, 15};
};

}  // namespace gpuagg::cli
