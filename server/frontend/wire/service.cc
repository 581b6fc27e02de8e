#include "server/frontend/wire/service.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/data/enum_type.h"
#include "server/engine/wire_layout.h"
#include "server/frontend/wire/parse_message.h"
#include "server/frontend/wire/sinks.h"
#include "server/storage/sorted_runs.h"

namespace gpuagg::engine {
namespace {

void EncodeField(const Field& field, v1::Field& encoded) {
  encoded.set_name(field.name);
  encoded.set_type(static_cast<v1::Type>(WireTypeOf(field).id));
  encoded.set_precision(field.type.precision);
  encoded.set_scale(field.type.scale);
  if (field.enum_type == nullptr) return;
  encoded.set_enum_name(std::string(field.enum_type->name()));
  for (const absl::string_view label : field.enum_type->labels()) {
    encoded.add_labels(std::string(label));
  }
}

void EncodeTable(const table::Version& version, v1::Table& table) {
  table.set_name(version.label().name);
  for (const Field& field : version.schema()) EncodeField(field, *table.add_schema());
  table.set_row_count(version.source().rows);
  table.set_version(version.label().number);
  table.set_put_time_microseconds(absl::ToUnixMicros(version.label().put_time));
  table.set_host_bytes(version.host_bytes());
  table.set_device_row_count(version.device_rows());
  table.set_is_private(!version.label().owner.is_shared());
  for (const std::string& column : version.contents().OrderNames()) table.add_order_by(column);
  if (table.order_by_size() > 0) {
    table.set_run_count(static_cast<uint32_t>(table::RunsOf(version.contents().chunks).size()));
  }
  if (const table::MetadataPointer& metadata = version.label().metadata) {
    for (const auto& [key, value] : metadata->entries) (*table.mutable_metadata())[key] = value;
  }
}

// The methods that have one reply. Each returns it serialized.
struct SingleReplyMethods {
  absl::StatusOr<std::string> Call(Method method) const {
    if (method == Method::kPutTable) return PutTable();
    std::string request;
    ASSIGN_OR_RETURN(const bool has_request, transport.Read(request));
    if (!has_request) return ProtocolViolation("the call has no request message");
    switch (method) {
      case Method::kAggregate:
        return Aggregate(request);
      case Method::kDropTable:
        return DropTable(request);
      case Method::kListTables:
        return ListTables(request);
      case Method::kDescribe:
        return Describe(request);
      default:
        return GetStatus(request);
    }
  }

  absl::StatusOr<std::string> Aggregate(absl::string_view bytes) const {
    UnarySink sink(limits.max_message_bytes);
    RETURN_IF_ERROR(session.Aggregate(bytes, sink));
    return std::move(sink.reply);
  }

  absl::StatusOr<std::string> PutTable() const {
    ASSIGN_OR_RETURN(const table::VersionPointer version, session.PutTable());
    v1::Table reply;
    EncodeTable(*version, reply);
    return reply.SerializeAsString();
  }

  absl::StatusOr<std::string> DropTable(absl::string_view bytes) const {
    v1::DropTableRequest request;
    RETURN_IF_ERROR(ParseMessage(bytes, limits, request));
    RETURN_IF_ERROR(session.DropTable(request.table()));
    return v1::DropTableReply().SerializeAsString();
  }

  absl::StatusOr<std::string> ListTables(absl::string_view bytes) const {
    v1::ListTablesRequest request;
    RETURN_IF_ERROR(ParseMessage(bytes, limits, request));
    v1::ListTablesReply reply;
    reply.set_has_owner(!session.owner().is_shared());
    for (const table::VersionPointer& version : session.ListTables(request.table())) {
      EncodeTable(*version, *reply.add_tables());
    }
    return reply.SerializeAsString();
  }

  absl::StatusOr<std::string> Describe(absl::string_view bytes) const {
    Request request;
    bool is_resident = false;
    RETURN_IF_ERROR(transport.DecodeDescribe(bytes, request, is_resident));
    ASSIGN_OR_RETURN(const PlanCache::PlanPointer prepared, session.Describe(request, is_resident));
    const Plan& plan = prepared->plan;
    v1::DescribeReply reply;
    reply.mutable_used_columns()->Add(plan.first_table_columns.begin(),
                                      plan.first_table_columns.end());
    for (const DataType type : plan.parameter_types) {
      const Field parameter{absl::StrCat("$", reply.parameters_size() + 1), type};
      EncodeField(parameter, *reply.add_parameters());
    }
    for (const Field& output : plan.result_schema) EncodeField(output, *reply.add_results());
    return reply.SerializeAsString();
  }

  absl::StatusOr<std::string> GetStatus(absl::string_view bytes) const {
    v1::GetStatusRequest request;
    RETURN_IF_ERROR(ParseMessage(bytes, limits, request));
    // Measuring takes the devices' time and memory from everyone else.
    if (request.measure_devices()) RETURN_IF_ERROR(CheckMayWrite(access));
    ASSIGN_OR_RETURN(const auto reply, StatusReplyOf(session.engine(), request.measure_devices()));
    return reply.SerializeAsString();
  }

  Access access;
  Session& session;
  WireTransport& transport;
  const Limits& limits = session.engine().limits;
};

}  // namespace

absl::Status Serve(Method method, Access access, Session& session, WireTransport& transport) {
  if (method == Method::kAggregateMany) {
    ManySink sink(transport);
    return session.AggregateMany(sink);
  }
  if (method == Method::kAggregateScan) {
    ScanSink sink(transport);
    return session.AggregateScan(sink);
  }
  if (method == Method::kPutTable || method == Method::kDropTable) {
    RETURN_IF_ERROR(CheckMayWrite(access));
  }
  const SingleReplyMethods methods{access, session, transport};
  ASSIGN_OR_RETURN(std::string reply, methods.Call(method));
  transport.Write(std::move(reply), /*is_last=*/true);
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
