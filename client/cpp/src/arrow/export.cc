// Results as Arrow batches and streams.

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/layout.h"
#include "gpuagg/arrow.h"
#include "proto/status_macros.h"

namespace gpuagg {
namespace {

constexpr int64_t kNanosecondsPerMicrosecond = 1000;

// Each structure owns its own memory, since a consumer may move a child out and keep only that.
template <typename Holder, typename Struct>
void Release(Struct* exported) {
  delete static_cast<Holder*>(exported->private_data);
  exported->release = nullptr;
}

template <typename Struct>
struct Children {
  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children() {
    for (Struct& child : structs) {
      if (child.release != nullptr) child.release(&child);
    }
  }

  void GiveTo(Struct& parent) {
    for (Struct& child : structs) pointers.push_back(&child);
    parent.n_children = std::ssize(pointers);
    parent.children = pointers.data();
  }

  std::vector<Struct> structs;
  std::vector<Struct*> pointers;
};

struct SchemaHolder {
  std::string format;
  std::string name;
  Children<ArrowSchema> children;
};

struct ArrayHolder {
  explicit ArrayHolder(Result whole) : result(std::move(whole)) {}

  Result result;
  std::array<const void*, 3> buffers = {};
  std::vector<absl::int128> widened;
  std::vector<Interval> in_nanoseconds;
  std::string validity;
  Children<ArrowArray> children;
};

struct StreamHolder {
  Result result;
  bool is_spent = false;
};

std::string FormatOf(Type type) {
  switch (type.id) {
    case TypeId::kBool:
      return "b";
    case TypeId::kInt2:
      return "s";
    case TypeId::kInt4:
      return "i";
    case TypeId::kInt8:
      return "l";
    case TypeId::kFloat4:
      return "f";
    case TypeId::kFloat8:
      return "g";
    case TypeId::kNumeric:
      // Many consumers refuse a scale beyond the precision.
      return absl::StrCat("d:", int{std::max(type.precision, type.scale)}, ",", int{type.scale});
    case TypeId::kDate:
      return "tdD";
    case TypeId::kTimestamp:
      return "tsu:";
    case TypeId::kTimestampTz:
      return "tsu:UTC";
    case TypeId::kTime:
      return "ttu";
    case TypeId::kInterval:
      return "tin";
    case TypeId::kUuid:
      return "w:16";
    case TypeId::kText:
      break;
  }
  return "u";
}

ArrowSchema MakeSchema(std::string format, std::string_view name, int64_t flags) {
  auto* holder = new SchemaHolder{std::move(format), std::string(name)};
  return {.format = holder->format.c_str(),
          .name = holder->name.c_str(),
          .flags = flags,
          .release = Release<SchemaHolder>,
          .private_data = holder};
}

ArrowSchema SchemaOf(const Result& result) {
  ArrowSchema schema = MakeSchema("+s", "", 0);
  Children<ArrowSchema>& children = static_cast<SchemaHolder*>(schema.private_data)->children;
  for (size_t i = 0; i < result.column_count(); ++i) {
    const ColumnView column = result.column(i);
    children.structs.push_back(
        MakeSchema(FormatOf(column.type()), column.name(), ARROW_FLAG_NULLABLE));
    // One pair of a key and a value, each after its length.
    static constexpr char kUuidMetadata[] =
        "\1\0\0\0"
        "\24\0\0\0"
        "ARROW:extension:name"
        "\12\0\0\0"
        "arrow.uuid";
    if (column.type().id == TypeId::kUuid) children.structs.back().metadata = kUuidMetadata;
  }
  children.GiveTo(schema);
  return schema;
}

ArrowArray MakeArray(ArrayHolder* holder, int64_t buffer_count) {
  return {.length = static_cast<int64_t>(holder->result.row_count()),
          .n_buffers = buffer_count,
          .buffers = holder->buffers.data(),
          .release = Release<ArrayHolder>,
          .private_data = holder};
}

// A result's text is never dictionary-coded.
ArrowArray ArrayOf(const Result& result, const ColumnView& column) {
  const ColumnView::Buffers& from = column.buffers();
  const Type type = column.type();
  auto* holder = new ArrayHolder(result);
  ArrowArray array = MakeArray(holder, type.id == TypeId::kText ? 3 : 2);
  for (size_t row = 0; from.validity != nullptr && row < column.row_count(); ++row) {
    array.null_count += column.IsNull(row) ? 1 : 0;
  }
  if (type.id == TypeId::kInterval) {
    holder->in_nanoseconds.resize(column.row_count() + 1);
    for (size_t row = 0; row < column.row_count(); ++row) {
      if (column.IsNull(row)) continue;
      (holder->in_nanoseconds[row] = column.GetInterval(row)).microseconds *=
          kNanosecondsPerMicrosecond;
    }
    internal::AppendBits(from.validity, from.first_row, column.row_count(), 0, holder->validity);
    holder->buffers = {holder->validity.data(), holder->in_nanoseconds.data()};
    return array;
  }
  if (type.id != TypeId::kNumeric || type.precision > Type::kMaxInputPrecision) {
    array.offset = static_cast<int64_t>(from.first_row);
    const void* text = from.text.data();
    holder->buffers = {from.validity, type.id == TypeId::kText ? from.offsets : from.values, text};
    return array;
  }
  // Every consumer reads 128-bit decimals, and few yet read 64-bit ones.
  holder->widened.reserve(column.row_count() + 1);
  for (size_t row = 0; row < column.row_count(); ++row) {
    holder->widened.push_back(column.GetNumeric(row));
  }
  internal::AppendBits(from.validity, from.first_row, column.row_count(), 0, holder->validity);
  holder->buffers = {holder->validity.data(), holder->widened.data()};
  return array;
}

ArrowArray BatchOf(const Result& result) {
  auto* holder = new ArrayHolder(result);
  ArrowArray batch = MakeArray(holder, 1);
  for (size_t i = 0; i < result.column_count(); ++i) {
    holder->children.structs.push_back(ArrayOf(result, result.column(i)));
  }
  holder->children.GiveTo(batch);
  return batch;
}

absl::Status CheckExportable(const Result& result) {
  if (!result.partial_states().empty()) {
    return absl::FailedPreconditionError("the result holds partial states, which are not rows");
  }
  constexpr int64_t kLongest = std::numeric_limits<int64_t>::max() / kNanosecondsPerMicrosecond;
  for (size_t i = 0; i < result.column_count(); ++i) {
    const ColumnView column = result.column(i);
    for (size_t row = 0; column.type() == TypeId::kInterval && row < column.row_count(); ++row) {
      const int64_t time = column.IsNull(row) ? 0 : column.GetInterval(row).microseconds;
      if (time >= -kLongest && time <= kLongest) continue;
      return absl::OutOfRangeError(
          absl::StrCat("column \"", std::string(column.name()),
                       "\": Arrow's interval cannot hold a time of over 292 years; cast it to "
                       "text, or extract its epoch"));
    }
  }
  return absl::OkStatus();
}

StreamHolder& HolderOf(ArrowArrayStream* stream) {
  return *static_cast<StreamHolder*>(stream->private_data);
}

int GetSchema(ArrowArrayStream* stream, ArrowSchema* out) {
  *out = SchemaOf(HolderOf(stream).result);
  return 0;
}

int GetNext(ArrowArrayStream* stream, ArrowArray* out) {
  StreamHolder& holder = HolderOf(stream);
  *out = std::exchange(holder.is_spent, true) ? ArrowArray{} : BatchOf(holder.result);
  return 0;
}

}  // namespace

absl::Status ExportArrow(const Result& result, ArrowSchema* schema, ArrowArray* batch) {
  RETURN_IF_ERROR(CheckExportable(result));
  *schema = SchemaOf(result);
  *batch = BatchOf(result);
  return absl::OkStatus();
}

absl::Status ExportArrow(const Result& result, ArrowArrayStream* stream) {
  RETURN_IF_ERROR(CheckExportable(result));
  *stream = {.get_schema = GetSchema,
             .get_next = GetNext,
             .get_last_error = [](ArrowArrayStream*) -> const char* { return nullptr; },
             .release = Release<StreamHolder>,
             .private_data = new StreamHolder{result}};
  return absl::OkStatus();
}

}  // namespace gpuagg
