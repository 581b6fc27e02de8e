#include "client/cli/commands/stats.h"

#include "absl/strings/str_format.h"
#include "client/cli/base/terminal.h"

namespace gpuagg::cli {

double Stats::Seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

void Stats::PrintExecution(const Execution& execution) const {
  using Milliseconds = std::chrono::duration<double, std::milli>;
  PrintDiagnostic(
      "stats", absl::StrFormat("%.3f s on %s; launches: %d, queue: %.3f ms, kernel: %.3f ms",
                               Seconds(), execution.device.empty() ? "no device" : execution.device,
                               execution.launches, Milliseconds(execution.queue_time).count(),
                               Milliseconds(execution.kernel_time).count()));
}

void Stats::PrintReading(const CsvReader& reader) const {
  const double megabytes = static_cast<double>(reader.bytes_read()) / 1e6;
  const double seconds = Seconds();
  PrintDiagnostic("stats",
                  absl::StrFormat("%d rows read, %.1f MB in %.3f s, %.0f MB/s", reader.row_count(),
                                  megabytes, seconds, megabytes / seconds));
}

}  // namespace gpuagg::cli
