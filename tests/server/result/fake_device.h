#pragma once

#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "server/plan/entries.h"
#include "tests/server/result/query.h"

namespace gpuagg::engine::result_test {

struct DeviceOutput {
  Entries entries() const { return View(words, layout.words); }
  Entries outliers() const { return View(outlier_words, layout.key_words + sizeof(Outlier) / 8); }

  Entries View(const std::vector<uint64_t>& from, size_t stride) const {
    return {&layout, from.data(), stride == 0 ? 0 : from.size() / stride, stride, {&domain, 1}};
  }

  EntryLayout layout;
  std::vector<uint64_t> words;
  std::vector<uint64_t> outlier_words;
  std::vector<std::string> texts;
  std::vector<absl::string_view> text_views;
  Texts domain;  // of all keys and states
};

// Makes entries as a device may: each time in another order, with unused ones between them, other
// exponent ranges, key bases and text indexes, and carries left anywhere. Arguments must be bare
// columns.
class FakeDevice {
 public:
  explicit FakeDevice(uint64_t seed) : random_(seed) {}

  std::unique_ptr<DeviceOutput> Run(const Plan& plan, size_t scan, const Rows& rows,
                                    int64_t first_position = 0);

  // Runs every scan, and adds the output.
  absl::Status Feed(const Plan& plan, const Rows& rows, Accumulator& accumulator,
                    bool keys_are_new = false, int64_t first_position = 0);

 private:
  std::mt19937_64 random_;
};

}  // namespace gpuagg::engine::result_test
