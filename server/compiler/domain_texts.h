#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "server/compiler/inputs.h"
#include "server/data/source.h"

// What a source's dictionaries say of a text domain (see inputs.h), before the host has made it.
//
// A domain that is not ordered *starts* with the largest dictionary among its bare columns. That
// column keeps its own codes and needs no look-up table, and all other texts are numbered after its
// entries. So `CASE WHEN ... THEN url ELSE 'none' END` costs no more than `url` does.

namespace gpuagg::engine {

class DomainTexts {
 public:
  // `columns` is Plan::columns. All three must outlive it.
  DomainTexts(const ScanInputs& inputs, std::span<const int> columns, const Source& source)
      : inputs_(inputs), columns_(columns), source_(source) {}

  // The column, in Plan::columns, whose dictionary is the domain or starts it.
  std::optional<int> StartOf(int domain) const;
  // Whether the input is that column, and the domain is more than its dictionary.
  bool Starts(const Input& input) const {
    return input.needs_table && input.is_bare_column() && input.domain != kNoDomain &&
           StartOf(input.domain) == input.column;
  }

  // The most texts that the domain can have, for any rows and calls.
  int64_t MostTextsOf(int domain) const;

 private:
  int64_t EntriesOf(int column) const;

  const ScanInputs& inputs_;
  const std::span<const int> columns_;
  const Source& source_;
};

}  // namespace gpuagg::engine
