#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "client/c/src/boundary.h"
#include "gpuagg/arrow.h"
#include "gpuagg/client.h"

// The handles that more than one file looks into.

struct gpuagg_client {
  gpuagg::ClientOptions options;
  gpuagg::Client client{options};
  std::atomic<bool> has_submitted = false;
};

struct gpuagg_batch {
  std::vector<gpuagg::Field> Schema() const;

  size_t row_count = 0;
  std::vector<gpuagg::ColumnView> columns;
  // What the columns point into, besides the caller's memory.
  std::deque<std::string> names;
  std::deque<gpuagg::EnumType> enum_types;
  std::optional<gpuagg::ArrowImporter> importer;
  gpuagg::c::SetterStatus status;
};

struct gpuagg_request {
  // Fails if a setter did, or one of its batches'. The view lasts until the request changes.
  absl::StatusOr<gpuagg::Request> View() const;

  std::string sql;
  std::string time_zone;
  std::vector<gpuagg::Value> parameters;
  // The parameters as columns of one row, which a single call over a row range needs.
  std::vector<gpuagg::ColumnView> parameter_columns;
  // The memory that `parameters` and `parameter_columns` point into.
  std::deque<gpuagg::Value> kept_parameters;
  std::deque<std::string> texts;
  const gpuagg_batch* rows = nullptr;
  const gpuagg_batch* calls = nullptr;
  std::vector<uint64_t> row_starts;
  std::vector<uint64_t> row_counts;
  std::chrono::milliseconds timeout{0};
  bool partial_states = false;
  gpuagg::c::SetterStatus status;
};

struct gpuagg_result {
  explicit gpuagg_result(gpuagg::Result given);

  gpuagg::Result result;
  std::vector<gpuagg::ColumnView> columns;
  std::vector<std::string> names;
};
