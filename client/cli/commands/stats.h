#pragma once

#include <chrono>

#include "client/cli/csv/csv_reader.h"
#include "gpuagg/result.h"

namespace gpuagg::cli {

// What --stats writes to standard error. Time counts from the making of this object.
class Stats {
 public:
  void PrintExecution(const Execution& execution) const;
  void PrintReading(const CsvReader& reader) const;

 private:
  double Seconds() const;

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace gpuagg::cli
