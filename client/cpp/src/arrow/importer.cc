#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "client/cpp/src/arrow/convert.h"
#include "client/cpp/src/check.h"
#include "client/cpp/src/encode.h"
#include "gpuagg/arrow.h"
#include "proto/status_macros.h"

namespace gpuagg {
namespace {

absl::Status InColumn(const std::string& name, const absl::Status& error) {
  return {error.code(), absl::StrCat("column \"", name, "\": ", error.message())};
}

template <typename Struct>
bool HasChildren(const Struct& parent) {
  if (parent.n_children <= 0 || parent.children == nullptr) return parent.n_children == 0;
  const auto children = absl::MakeConstSpan(parent.children, parent.n_children);
  return std::ranges::find(children, nullptr) == children.end();
}

absl::Status CheckBatch(const ArrowArray& batch, size_t column_count) {
  if (batch.release == nullptr) return absl::InvalidArgumentError("the Arrow batch is released");
  if (batch.length < 0 || batch.offset < 0 || !HasChildren(batch) ||
      (batch.n_buffers != 0 && batch.buffers == nullptr)) {
    return absl::InvalidArgumentError("the Arrow batch is malformed");
  }
  if (std::cmp_equal(batch.n_children, column_count)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the Arrow batch has ", batch.n_children,
                                                 " columns, but its schema has ", column_count));
}

// Refuses a column whose order or zone the server would ignore. Declaring its type skips this.
absl::Status CheckOrderAndZone(const internal::ArrowFormat& format) {
  if (format.is_ordered) {
    return absl::UnimplementedError(absl::StrCat(
        "its categories have an order of their own, which gpuagg would ignore; to keep it, "
        "declare the column with its labels; to sort it as ",
        TypeName(format.type),
        ", declare it as that or clear the dictionary's ordered flag, and rank it with CASE"));
  }
  if (format.zone.empty()) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("its zone is ", format.zone,
                   ", but gpuagg reckons days and hours in UTC; to accept that, declare it as "
                   "timestamptz or set its zone to UTC, or else convert it to local times"));
}

}  // namespace

struct ArrowImporter::Impl {
  std::vector<Field> schema;
  std::vector<absl::StatusOr<internal::ArrowFormat>> formats;
  // One for each column that Import() is asked for, in that order.
  std::vector<internal::ConvertedBuffers> converted;
  std::vector<int64_t> slots;
};

ArrowImporter::ArrowImporter() : impl_(std::make_unique<Impl>()) {}
ArrowImporter::ArrowImporter(ArrowImporter&&) noexcept = default;
ArrowImporter& ArrowImporter::operator=(ArrowImporter&&) noexcept = default;
ArrowImporter::~ArrowImporter() = default;

absl::StatusOr<ArrowImporter> ArrowImporter::Create(const ArrowSchema& schema,
                                                    absl::Span<const Field> types) {
  if (schema.release == nullptr) return absl::InvalidArgumentError("the Arrow schema is released");
  if (schema.format == nullptr || std::string_view(schema.format) != "+s" || !HasChildren(schema)) {
    return absl::InvalidArgumentError(
        "the Arrow schema is not a record batch's: a struct whose children are the columns");
  }
  ArrowImporter importer;
  Impl& impl = *importer.impl_;
  for (const ArrowSchema* column : absl::MakeConstSpan(schema.children, schema.n_children)) {
    Field field = {column->name == nullptr ? "" : column->name};
    const auto declared = std::ranges::find(types, field.name, &Field::name);
    absl::StatusOr<internal::ArrowFormat> format = internal::ReadArrowFormat(
        *column, declared == types.end() ? std::nullopt : std::optional(declared->type));
    if (format.ok() && declared == types.end()) {
      if (absl::Status status = CheckOrderAndZone(*format); !status.ok()) format = status;
    }
    if (!internal::ValidateStrings("", {field}).ok()) {
      field.name = absl::CHexEscape(field.name);
      format = absl::InvalidArgumentError("its name is not valid UTF-8");
    }
    if (format.ok()) field.type = format->type;
    if (declared != types.end()) field.enum_type = declared->enum_type;
    impl.formats.push_back(std::move(format));
    impl.schema.push_back(std::move(field));
  }
  for (const Field& declared : types) {
    if (std::ranges::count(impl.schema, declared.name, &Field::name) > 0) continue;
    return InColumn(declared.name, absl::InvalidArgumentError("the Arrow schema lacks it"));
  }
  return importer;
}

const std::vector<Field>& ArrowImporter::schema() const { return impl_->schema; }

absl::Status ArrowImporter::CheckColumn(size_t column) const {
  internal::Require(column < impl_->schema.size(), "column past the end of an Arrow schema");
  const absl::Status& status = impl_->formats[column].status();
  return status.ok() ? status : InColumn(impl_->schema[column].name, status);
}

absl::StatusOr<std::vector<ColumnView>> ArrowImporter::Import(const ArrowArray& batch,
                                                              absl::Span<const size_t> columns,
                                                              size_t first_row, size_t row_count) {
  RETURN_IF_ERROR(CheckBatch(batch, impl_->schema.size()));
  first_row = std::min<size_t>(first_row, batch.length);
  row_count = std::min<size_t>(row_count, batch.length - first_row);
  impl_->converted.resize(columns.size());
  std::vector<ColumnView> views;
  views.reserve(columns.size());
  for (const size_t i : columns) {
    RETURN_IF_ERROR(CheckColumn(i));
    const Field& field = impl_->schema[i];
    const absl::StatusOr<ColumnView::Buffers> buffers =
        internal::ConvertRows({batch, *batch.children[i], first_row, row_count}, *impl_->formats[i],
                              impl_->slots, impl_->converted[views.size()]);
    if (!buffers.ok()) return InColumn(field.name, buffers.status());
    views.push_back(
        ColumnView(field.name, field.type, row_count, *buffers).WithEnum(&field.enum_type));
  }
  return views;
}

}  // namespace gpuagg
