#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/data/dictionary.h"
#include "server/plan/entries.h"

namespace gpuagg::engine {

// Numbers the texts of a text domain that is not just a column's dictionary. Texts are added, and
// then the list may be sorted. After that any number of threads may read it.
class TextList {
 public:
  // The entries of `start`, and then those of `computed`, come first and need no hashing. Either
  // may be null. They must outlive the list, as must the texts given to AddView().
  TextList(const Dictionary* start, const Dictionary* computed)
      : start_(start), computed_(computed) {}

  const Dictionary* start() const { return start_; }
  // These return the text's number, and add the text if it is new.
  int32_t AddView(absl::string_view text);
  int32_t Add(std::string text);
  // REQUIRES: the list is not sorted.
  std::optional<int32_t> Find(absl::string_view text) const;

  // The memory that it holds, and the most that Sort() adds to that while it runs.
  size_t bytes() const { return bytes_; }
  size_t BytesToSort() const;
  // Renumbers the texts in order, and returns the new number for each old one. Fails if the request
  // is interrupted.
  absl::StatusOr<std::vector<int32_t>> Sort();

  // A sorted list has only a first part.
  TextParts texts() const;

 private:
  const Dictionary* start_;
  const Dictionary* computed_;
  ViewDictionary added_;
  std::deque<std::string> owned_;
  std::optional<std::vector<absl::string_view>> sorted_;
  size_t bytes_ = 0;
};

}  // namespace gpuagg::engine
