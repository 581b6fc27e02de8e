#include "client/cli/bench/tenants/events.h"

#include <charconv>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/cli/bench/rows_builder.h"

namespace gpuagg::cli {
namespace {

constexpr Type kMoney = Type::Numeric(12, 2);

constexpr std::array<std::string_view, 12> kSections = {
    "blog",    "docs",     "shop",      "help",    "news",    "forum",
    "account", "products", "Downloads", "reviews", "gallery", "collections"};
constexpr std::array<std::string_view, 32> kTopics = {
    "garden", "tools",  "summer", "winter",  "kitchen", "travel",   "camera", "coffee",
    "guide",  "sale",   "Berlin", "Tokyo",   "running", "shoes",    "laptop", "repair",
    "recipe", "family", "music",  "outdoor", "office",  "chair",    "budget", "premium",
    "review", "setup",  "USB",    "cable",   "vintage", "lighting", "water",  "bottle"};

// With several copies, row r is copy r % copies of event r / copies. Each copy has its own tenants,
// products, people and pages, so the dictionaries grow with the table.
class EventRows {
 public:
  explicit EventRows(const DataOptions& options) : events_(options), copies_(options.copies) {}

  // Returns a function of a row that gives this column of its event.
  template <auto kColumn>
  auto Same() const {
    return [this](uint32_t row) { return (events_.*kColumn)(row / copies_); };
  }

  // Like Same, for a column of `count` values that each copy has its own of.
  template <auto kColumn, typename Stored = int32_t>
  auto Own(int32_t count) const {
    return [this, count](uint32_t row) -> Stored {
      return (events_.*kColumn)(row / copies_) + static_cast<int32_t>(row % copies_) * count;
    };
  }

 private:
  const Events events_;
  const uint32_t copies_;
};

Rows GenerateEvents(const DataOptions& options, size_t first_row, size_t row_count) {
  const EventRows table(options);
  RowsBuilder rows(first_row, row_count);
  rows.Add("tenant", TypeId::kInt4, table.Own<&Events::Tenant>(Events::kTenants));
  rows.Add("ts", TypeId::kTimestamp, table.Same<&Events::Time>());
  rows.Add("person", TypeId::kInt8, table.Own<&Events::Person, int64_t>(Events::kPeople));
  rows.Add("product", TypeId::kInt4, table.Own<&Events::Product>(Events::kProducts));
  rows.AddText("page",
               [page_of = table.Own<&Events::Page>(Events::kPages)](size_t row, std::string& text) {
                 Events::AppendPage(page_of(row), text);
               });
  rows.AddCoded("country", Events::kCountries, table.Same<&Events::Country>());
  rows.AddCoded("status", Events::kStatuses, table.Same<&Events::Status>());
  rows.Add("amount", kMoney, table.Same<&Events::Amount>());
  rows.Add("latency_ms", TypeId::kFloat8, table.Same<&Events::LatencyMs>());
  rows.AddNullable("rating", TypeId::kInt2, table.Same<&Events::Rating>());
  rows.AddNullable("discount", kMoney, table.Same<&Events::Discount>());
  return std::move(rows).Build();
}

Rows GenerateUuidEvents(const DataOptions& options, size_t first_row, size_t row_count) {
  std::vector<std::string> uuids(Events::kTenants * options.copies);
  for (int32_t tenant = 0; tenant < std::ssize(uuids); ++tenant) {
    uuids[tenant] = Events::Uuid(tenant);
  }
  const EventRows table(options);
  RowsBuilder rows(first_row, row_count);
  rows.AddCoded("tenant", uuids, table.Own<&Events::Tenant>(Events::kTenants));
  rows.Add("ts", TypeId::kTimestamp, table.Same<&Events::Time>());
  rows.Add("amount", kMoney, table.Same<&Events::Amount>());
  return std::move(rows).Build();
}

Rows GenerateCatalog(const DataOptions& /*options*/, size_t first_row, size_t row_count) {
  const auto id_of = [](size_t row) { return static_cast<int32_t>(row); };
  RowsBuilder rows(first_row, row_count);
  rows.Add("id", TypeId::kInt4, id_of);
  rows.AddCoded("category", Events::kCategories,
                [&](size_t row) { return Events::CategoryOf(id_of(row)); });
  return std::move(rows).Build();
}

}  // namespace

const Dataset kEvents = {"events", 100'000'000, GenerateEvents};
const Dataset kUuidEvents = {"uuid_events", 100'000'000, GenerateUuidEvents};
const Dataset kCatalog = {"products", Events::kProducts, GenerateCatalog};

std::string Events::Uuid(int32_t tenant) {
  // The first 32 bits alone differ between any two tenants.
  const auto bits = [=](uint32_t part) { return RandomColumn(0, part).Bits(tenant); };
  return absl::StrFormat("%08x-%04x-4%03x-a%03x-%04x%08x", bits(1), bits(2) >> 16, bits(2) & 0xfff,
                         bits(3) & 0xfff, bits(3) >> 16, bits(4));
}

void Events::AppendPage(int32_t page, std::string& text) {
  std::array<char, 64> path;
  char* end = path.data();
  const auto add = [&](char separator, std::string_view word) {
    *end++ = separator;
    end = std::ranges::copy(word, end).out;
  };
  const size_t topics = page / kSections.size();
  add('/', kSections[page % kSections.size()]);
  add('/', kTopics[topics % kTopics.size()]);
  add('-', kTopics[topics / kTopics.size() % kTopics.size()]);
  *end++ = '/';
  text.append(path.data(), std::to_chars(end, path.data() + path.size(), page).ptr - path.data());
}

}  // namespace gpuagg::cli
