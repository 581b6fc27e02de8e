#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "client/cli/bench/datasets.h"
#include "gpuagg/column.h"

namespace gpuagg::cli {

// Texts in the layout of a column or of its dictionary.
struct Texts {
  void EndText() { offsets.push_back(static_cast<int32_t>(bytes.size())); }

  std::vector<int32_t> offsets = {0};
  std::string bytes;
};

// Makes some rows of a table, a column at a time, from functions of a row's index.
class RowsBuilder {
 public:
  RowsBuilder(size_t first_row, size_t row_count) : first_row_(first_row), row_count_(row_count) {}

  template <typename ValueOf>
  void Add(std::string_view name, Type type, const ValueOf& value_of,
           ColumnView::Buffers buffers = {}) {
    using Stored = decltype(value_of(0));
    auto& values = Own<std::vector<Stored>>(row_count_);
    Stored* out = values.data();
    for (size_t row = first_row_, end = row + row_count_; row < end; ++row) *out++ = value_of(row);
    buffers.values = values.data();
    rows_.columns.emplace_back(name, type, row_count_, buffers);
    rows_.bytes += row_count_ * sizeof(Stored);
  }

  // Like Add, for a function that returns an optional.
  template <typename ValueOf>
  void AddNullable(std::string_view name, Type type, ValueOf value_of) {
    auto& validity = Own<std::vector<uint8_t>>((row_count_ + 7) / 8);
    const auto stored_value = [&](size_t row) {
      const auto value = value_of(row);
      const size_t i = row - first_row_;
      if (value) validity[i / 8] |= 1 << i % 8;
      return value.value_or(0);
    };
    Add(name, type, stored_value, {.validity = validity.data()});
  }

  // Adds text that is an entry of `dictionary`, which is a range of texts or of characters.
  template <typename Dictionary, typename IndexOf>
  void AddCoded(std::string_view name, const Dictionary& dictionary, IndexOf index_of) {
    auto& texts = Own<Texts>();
    for (const auto& entry : dictionary) {
      texts.bytes += entry;
      texts.EndText();
    }
    Add(name, TypeId::kText, index_of,
        {.offsets = texts.offsets.data(),
         .text = texts.bytes,
         .dictionary_size = std::ssize(dictionary)});
  }

  // Adds text that `append(row, bytes)` writes.
  template <typename Append>
  void AddText(std::string_view name, Append append) {
    auto& texts = Own<Texts>();
    for (size_t row = first_row_, end = row + row_count_; row < end; ++row) {
      append(row, texts.bytes);
      texts.EndText();
    }
    rows_.columns.push_back(ColumnView::Text(name, texts.offsets, texts.bytes));
    rows_.bytes += row_count_ * sizeof(int32_t) + texts.bytes.size();
  }

  Rows Build() && { return std::move(rows_); }

 private:
  template <typename Buffer, typename... Arguments>
  Buffer& Own(Arguments... arguments) {
    const auto buffer = std::make_shared<Buffer>(arguments...);
    rows_.buffers.push_back(buffer);
    return *buffer;
  }

  const size_t first_row_;
  const size_t row_count_;
  Rows rows_;
};

}  // namespace gpuagg::cli
