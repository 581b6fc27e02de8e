#include "client/cli/bench/star/star_query.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "client/cli/bench/parallel.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kVariants = StarQuery::kVariants;

// A bit for each variant.
using VariantSet = uint32_t;
// The codes of a group's keys, with 0 for those that the query lacks.
using GroupKey = std::array<int32_t, 3>;
using Sums = absl::flat_hash_map<GroupKey, int64_t>;

// Returns the least code that the variant's filter with that index keeps.
int32_t FirstCode(const StarShape& shape, size_t filter, size_t variant, uint64_t seed) {
  const auto [attribute, width] = shape.filters[filter];
  return RandomColumn(seed, 10 + filter).Below(attribute->code_count - width + 1, variant);
}

std::string ColumnName(const Attribute& attribute) {
  constexpr std::array<const char*, kDimensionCount> kAliases = {"d", "c", "s", "p", "f", "f"};
  return absl::StrCat(kAliases[static_cast<size_t>(attribute.dimension)], ".", attribute.name);
}

std::string Condition(StarShape::Filter filter, int32_t first_code) {
  const Attribute& attribute = *filter.attribute;
  const auto literal = [&](int32_t code) {
    return attribute.text != nullptr ? absl::StrCat("'", attribute.text(code), "'")
                                     : absl::StrCat(attribute.number(code));
  };
  const char* form = filter.width == 1   ? "$0 = $1"
                     : filter.width == 2 ? "($0 = $1 or $0 = $2)"
                                         : "$0 between $1 and $2";
  return absl::Substitute(form, ColumnName(attribute), literal(first_code),
                          literal(first_code + filter.width - 1));
}

std::string Sql(const StarShape& shape, size_t variant, uint64_t seed) {
  std::vector<std::string> keys(shape.keys.size());
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = ColumnName(*shape.keys[i]);
  std::vector<std::string> conditions(shape.filters.size());
  for (size_t i = 0; i < conditions.size(); ++i) {
    conditions[i] = Condition(shape.filters[i], FirstCode(shape, i, variant, seed));
  }
  return absl::Substitute(shape.flight->sql, absl::StrJoin(keys, ", "),
                          absl::StrJoin(conditions, " and "));
}

// Works out the sums of all the variants in one pass over the sales.
class SumsOfVariants {
 public:
  SumsOfVariants(const StarShape& shape, const DataOptions& data)
      : shape_(shape), data_(data), sales_(data) {
    for (size_t i = 0; i < shape.filters.size(); ++i) {
      const auto [attribute, width] = shape.filters[i];
      // One more, for a code that no variant asks for.
      std::vector<VariantSet> of_code(attribute->code_count + 1);
      for (size_t variant = 0; variant < kVariants; ++variant) {
        const int32_t first = FirstCode(shape, i, variant, data.seed);
        for (int32_t code = first; code < first + width; ++code) of_code[code] |= 1U << variant;
      }
      std::vector<VariantSet>& of_row = keepers_.emplace_back();
      for (const int32_t code : Codes(*attribute)) of_row.push_back(of_code[code]);
    }
    for (const Attribute* key : shape.keys) key_codes_.push_back(Codes(*key));
  }

  std::array<Sums, kVariants> Run() const {
    std::vector<std::array<Sums, kVariants>> parts(CoreCount());
    InParallel(data_.row_count, parts.size(), [&](size_t part, size_t first, size_t end) {
      for (size_t sale = first; sale < end; ++sale) Add(sale, parts[part]);
    });
    std::array<Sums, kVariants> totals;
    for (const std::array<Sums, kVariants>& part : parts) {
      for (size_t variant = 0; variant < kVariants; ++variant) {
        for (const auto& [key, sum] : part[variant]) totals[variant][key] += sum;
      }
    }
    return totals;
  }

 private:
  // Returns the code of each row of the attribute's dimension.
  std::vector<int32_t> Codes(const Attribute& attribute) const {
    std::vector<int32_t> codes(sales_.dimension_sizes()[static_cast<size_t>(attribute.dimension)]);
    for (size_t row = 0; row < codes.size(); ++row) codes[row] = attribute.code_of(data_.seed, row);
    return codes;
  }

  int32_t Measure(size_t sale) const {
    using enum StarShape::Measure;
    if (shape_.flight->measure == kRebate) {
      return sales_.Price(sale) * sales_.RowIn(Dimension::kSaleDiscount, sale);
    }
    return sales_.Revenue(sale) - (shape_.flight->measure == kProfit ? sales_.Cost(sale) : 0);
  }

  void Add(size_t sale, std::array<Sums, kVariants>& sums) const {
    VariantSet variants = ~VariantSet{0};
    for (size_t i = 0; i < keepers_.size(); ++i) {
      variants &= keepers_[i][sales_.RowIn(shape_.filters[i].attribute->dimension, sale)];
    }
    if (variants == 0) return;
    GroupKey key = {};
    for (size_t i = 0; i < key_codes_.size(); ++i) {
      key[i] = key_codes_[i][sales_.RowIn(shape_.keys[i]->dimension, sale)];
    }
    const int32_t measure = Measure(sale);
    for (; variants != 0; variants &= variants - 1) {
      sums[std::countr_zero(variants)][key] += measure;
    }
  }

  const StarShape& shape_;
  const DataOptions& data_;
  const Sales sales_;
  // For each filter and each row of its dimension, the variants that keep the row.
  std::vector<std::vector<VariantSet>> keepers_;
  std::vector<std::vector<int32_t>> key_codes_;
};

ExpectedRows Answer(const StarShape& shape, const Sums& sums) {
  std::vector<std::pair<GroupKey, int64_t>> groups(sums.begin(), sums.end());
  std::ranges::sort(groups);
  if (shape.flight->is_ranked) {
    std::ranges::stable_sort(
        groups, {}, [](const auto& group) { return std::pair(group.first[0], -group.second); });
  }
  std::vector<ExpectedRows::Row> rows;
  for (const auto& [codes, sum] : groups) {
    ExpectedRows::Row& row = rows.emplace_back();
    for (size_t i = 0; i < shape.keys.size(); ++i) {
      if (const Attribute& key = *shape.keys[i]; key.text != nullptr) {
        row.emplace_back(key.text(codes[i]));
      } else {
        row.emplace_back(int64_t{key.number(codes[i])});
      }
    }
    row.emplace_back(sum);
  }
  // The sum of no rows is NULL.
  if (rows.empty() && shape.keys.empty()) rows.emplace_back(1);
  return ExpectedRows(std::move(rows));
}

}  // namespace

StarQuery::StarQuery(const StarShape& shape, const StarTables& tables) {
  for (const Attribute* key : shape.keys) {
    types_.push_back(key->text != nullptr ? TypeId::kText : TypeId::kInt4);
  }
  types_.push_back(TypeId::kInt8);
  const std::array<Sums, kVariants> sums = SumsOfVariants(shape, tables.data()).Run();
  for (size_t variant = 0; variant < kVariants; ++variant) {
    texts_[variant] = tables.WithNames(Sql(shape, variant, tables.data().seed));
    answers_[variant] = Answer(shape, sums[variant]);
  }
}

absl::Status StarQuery::Check(size_t variant, const Result& result) const {
  const absl::Status status = answers_[variant].Check(result, types_);
  if (status.ok()) return absl::OkStatus();
  return {status.code(), absl::StrCat(status.message(), ", for `", texts_[variant], "`")};
}

}  // namespace gpuagg::cli
