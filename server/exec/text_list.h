#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/data/dictionary.h"

namespace gpuagg::engine {

// Numbers the texts of a text domain that is not just a column's dictionary. Texts are added, and
// then Finish() is called once. After that any number of threads may read it.
class TextList final : public Dictionary {
 public:
  // The entries of `start`, if it is given, keep their codes and need no hashing. It must outlive
  // the list, as must the texts given to AddView().
  explicit TextList(const Dictionary* start = nullptr) : start_(start) {}

  const Dictionary* start() const { return start_; }
  // These return the text's number, and add the text if it is new.
  int32_t AddView(absl::string_view text);
  int32_t Add(std::string text);

  // The memory that it holds, and the most that Finish() adds to that while it runs.
  size_t bytes() const { return bytes_; }
  size_t BytesToFinish(bool sorts) const;
  // With `sorts`, it renumbers the texts in order and returns the new number for each old one.
  // Fails if the request is interrupted.
  absl::StatusOr<std::vector<int32_t>> Finish(bool sorts);

  std::span<const absl::string_view> entries() const override { return entries_; }
  std::optional<int32_t> Find(absl::string_view text) const override;

 private:
  size_t start_count() const { return start_ == nullptr ? 0 : start_->entries().size(); }
  absl::StatusOr<std::vector<int32_t>> Sort();

  const Dictionary* start_;
  ViewDictionary added_;
  std::deque<std::string> computed_;
  std::vector<absl::string_view> list_;  // unless one of the two dictionaries is the whole list
  std::span<const absl::string_view> entries_;
  bool is_sorted_ = false;
  size_t bytes_ = 0;
};

}  // namespace gpuagg::engine
