#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace gpuagg::cli {

// Shows on standard error, if that is a terminal, how much has been read. A quick job never shows
// it, and it leaves no trace.
class ProgressBar {
 public:
  explicit ProgressBar(std::optional<uint64_t> total_bytes);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { Hide(); }

  void Show(uint64_t bytes);
  void Hide();

 private:
  const std::optional<uint64_t> total_bytes_;
  const bool is_enabled_;
  std::chrono::steady_clock::time_point due_;
  bool is_shown_ = false;
};

}  // namespace gpuagg::cli
