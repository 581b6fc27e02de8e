#include "tests/server/result/fake_device.h"

#include <gmpxx.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <optional>
#include <set>

#include "server/base/status.h"

namespace gpuagg::engine::result_test {
namespace {

using Key = std::vector<std::optional<int64_t>>;

bool IsSum(const State& state) {
  return state.kind == StateKind::kSum || state.kind == StateKind::kSumOfProducts;
}

class ScanRun {
 public:
  ScanRun(const Stage& scan, const Rows& rows, std::mt19937_64& random, DeviceOutput& out)
      : scan_(scan), rows_(rows), random_(random), out_(out) {}

  void Run(bool counts_values, int64_t first_position) {
    MakeDictionary();
    std::map<Key, std::vector<const Row*>> groups;
    for (size_t i = 0; i < rows_.size(); ++i) {
      Key key;
      for (const Expr& expr : scan_.keys) {
        key.push_back(expr.op == Op::kColumn ? Code(rows_[i][expr.index]) : first_position + i);
      }
      if (!counts_values || key.back()) groups[key].push_back(&rows_[i]);
    }
    std::vector<Key> keys;
    keys.reserve(groups.size());
    for (const auto& group : groups) keys.push_back(group.first);
    LayOutKeys(keys);
    LayOutStates();
    std::shuffle(keys.begin(), keys.end(), random_);
    for (const Key& key : keys) {
      if (!key.empty() && random_() % 4 == 0) {
        out_.words.resize(out_.words.size() + out_.layout.words);
      }
      AddEntry(key, groups[key]);
    }
  }

 private:
  void MakeDictionary() {
    std::set<std::string> texts = {std::to_string(random_()), "unused"};
    for (const Row& row : rows_) {
      for (const Value& value : row) {
        if (const auto* text = std::get_if<std::string>(&value)) texts.insert(*text);
      }
    }
    out_.texts.assign(texts.begin(), texts.end());
    out_.text_views.assign(out_.texts.begin(), out_.texts.end());
    out_.domain = {{out_.text_views}};
  }

  std::optional<int64_t> Code(const Value& value) const {
    if (IsNull(value)) return std::nullopt;
    if (const auto* real = std::get_if<double>(&value)) return ToOrdered(*real);
    if (const auto* integer = std::get_if<Int128>(&value)) return static_cast<int64_t>(*integer);
    return std::ranges::lower_bound(out_.texts, std::get<std::string>(value)) - out_.texts.begin();
  }

  // Each key gets two words: its value from the first bit on, and a NULL flag if it needs one.
  void LayOutKeys(const std::vector<Key>& keys) {
    for (size_t i = 0; i < scan_.keys.size(); ++i) {
      KeyField field{static_cast<int>(2 * i) * kernels::kKeyBitsPerWord, 64};
      if (scan_.keys[i].type.is_text()) field.domain = 0;
      int64_t least = INT64_MAX;
      int64_t greatest = INT64_MIN;
      for (const Key& key : keys) {
        if (!key[i]) field.null_bit = field.first_bit + 70;
        least = std::min(least, key[i].value_or(least));
        greatest = std::max(greatest, key[i].value_or(greatest));
      }
      if (least <= greatest && random_() % 2 == 0) {
        field.base = least;
        field.bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(greatest) - least));
      }
      out_.layout.keys.push_back(field);
    }
    out_.layout.words = out_.layout.key_words = static_cast<int>(2 * scan_.keys.size());
  }

  void LayOutStates() {
    for (const State& state : scan_.states) {
      StateField field{out_.layout.words};
      if (state.kind != StateKind::kCount && state.args[0].type.is_text()) field.domain = 0;
      const bool products = state.kind == StateKind::kSumOfProducts;
      const bool floats = IsSum(state) && state.args[0].type.is_float();
      if (floats) {
        const std::pair<int, int> sums[] = {{7, -132}, {2, -36}, {69, -1092}, {4, 924}};
        const std::pair<int, int> squares[] = {{10, -200}, {5, -72}, {135, -2152}, {6, -2152}};
        std::tie(field.digits, field.low_exponent) = (products ? squares : sums)[random_() % 4];
      } else if (IsSum(state)) {
        field.digits = products ? 4 : ValueBytes(state.args[0].type) == 8 ? 2 : 1;
      }
      field.has_flags = floats && !products;
      out_.layout.words += field.digits + (field.has_flags ? 1 : 0);
      out_.layout.states.push_back(field);
    }
  }

  void AddEntry(const Key& key, const std::vector<const Row*>& rows) {
    entry_.assign(out_.layout.words, 0);
    for (size_t i = 0; i < key.size(); ++i) {
      const uint64_t bits = key[i] ? static_cast<uint64_t>(*key[i]) - out_.layout.keys[i].base : 0;
      entry_[2 * i] = kernels::kKeyWordUsed | bits;
      entry_[2 * i + 1] = kernels::kKeyWordUsed | bits >> 63 | (key[i] ? 0 : 1 << 7);
    }
    for (size_t index = 0; index < scan_.states.size(); ++index) {
      for (const Row* row : rows) {
        Row args;
        for (const Expr& arg : scan_.states[index].args) args.push_back((*row)[arg.index]);
        if (std::ranges::none_of(args, IsNull)) Update(index, args);
      }
      const StateField& field = out_.layout.states[index];
      for (int i = field.word; i + 1 < field.word + field.digits; ++i) {
        const uint64_t borrowed = random_() % 2 == 0 ? 0 : (random_() >> 33) - (1 << 30);
        entry_[i] += borrowed << 32;
        entry_[i + 1] -= borrowed;
      }
    }
    out_.words.insert(out_.words.end(), entry_.begin(), entry_.end());
  }

  void Update(size_t index, const Row& args) {
    const State& state = scan_.states[index];
    uint64_t& word = entry_[out_.layout.states[index].word];
    if (IsSum(state)) return AddTerm(index, args);
    if (state.kind == StateKind::kCount) {
      ++word;
      return;
    }
    const uint64_t stored = Code(args[0]).value_or(0) ^ StateMask(state.kind);
    if (state.kind == StateKind::kMin || state.kind == StateKind::kMax) {
      word = std::max(word, stored);
    } else {
      word = state.kind == StateKind::kBitXor ? word ^ stored : word | stored;
    }
  }

  void AddTerm(size_t index, const Row& args) {
    const StateField& field = out_.layout.states[index];
    mpq_class term = 1;
    for (const Value& arg : args) {
      const auto* real = std::get_if<double>(&arg);
      if (real != nullptr && !std::isfinite(*real)) {
        const int infinity = *real > 0 ? kernels::kSawInfinity : kernels::kSawMinusInfinity;
        if (args.size() == 1) {
          entry_[field.word + field.digits] |= std::isnan(*real) ? kernels::kSawNan : infinity;
        }
        return;
      }
      term *= real != nullptr ? mpq_class(*real) : mpq_class(Code(arg).value_or(0));
    }
    term = field.low_exponent < 0 ? mpq_class(term << -field.low_exponent)
                                  : term >> field.low_exponent;
    if (term.get_den() != 1 || abs(term) >= mpq_class(1) << (32UL * field.digits)) {
      out_.outlier_words.insert(out_.outlier_words.end(), entry_.begin(),
                                entry_.begin() + out_.layout.key_words);
      out_.outlier_words.push_back(index);
      out_.outlier_words.push_back(Code(args.front()).value_or(0));
      out_.outlier_words.push_back(args.size() == 2 ? Code(args.back()).value_or(0) : 0);
      return;
    }
    mpz_class magnitude = abs(term.get_num());
    for (int i = field.word; magnitude != 0; ++i, magnitude >>= 32) {
      entry_[i] += sgn(term) * (magnitude.get_ui() & 0xffffffff);
    }
  }

  const Stage& scan_;
  const Rows& rows_;
  std::mt19937_64& random_;
  DeviceOutput& out_;
  std::vector<uint64_t> entry_;
};

}  // namespace

std::unique_ptr<DeviceOutput> FakeDevice::Run(const Plan& plan, size_t scan, const Rows& rows,
                                              int64_t first_position) {
  auto out = std::make_unique<DeviceOutput>();
  ScanRun(plan.stages[scan], rows, random_, *out).Run(scan != 0, first_position);
  return out;
}

absl::Status FakeDevice::Feed(const Plan& plan, const Rows& rows, Accumulator& accumulator,
                              bool keys_are_new, int64_t first_position) {
  // Backwards, since values may arrive before their groups.
  for (int scan = static_cast<int>(plan.scan_count) - 1; scan >= 0; --scan) {
    const auto out = Run(plan, scan, rows, first_position);
    const bool has_keys = out->layout.key_words != 0;
    RETURN_IF_ERROR(accumulator.Add(scan, out->entries(), keys_are_new && has_keys));
    if (!out->outlier_words.empty()) RETURN_IF_ERROR(accumulator.AddOutliers(out->outliers()));
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine::result_test
