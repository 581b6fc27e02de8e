#include "client/cli/base/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

namespace gpuagg::cli {
namespace {

constexpr std::chrono::milliseconds kFirstDelay{500};
constexpr std::chrono::milliseconds kPeriod{100};
constexpr int kCells = 30;

bool CanDraw() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

ProgressBar::ProgressBar(std::optional<uint64_t> total_bytes)
    : total_bytes_(total_bytes),
      is_enabled_(CanDraw()),
      due_(std::chrono::steady_clock::now() + kFirstDelay) {}

void ProgressBar::Show(uint64_t bytes) {
  const auto now = std::chrono::steady_clock::now();
  if (!is_enabled_ || now < due_) return;
  due_ = now + kPeriod;
  is_shown_ = true;
  const double megabytes = static_cast<double>(bytes) / 1e6;
  if (total_bytes_.value_or(0) == 0) {
    std::fprintf(stderr, "\r%.0f MB read\x1b[K", megabytes);
    return;
  }
  const double share =
      std::min(static_cast<double>(bytes) / static_cast<double>(*total_bytes_), 1.0);
  const std::string bar(static_cast<size_t>(share * kCells), '#');
  std::fprintf(stderr, "\r[%-*s] %3.0f%%  %.0f MB\x1b[K", kCells, bar.c_str(), share * 100,
               megabytes);
}

void ProgressBar::Hide() {
  if (std::exchange(is_shown_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace gpuagg::cli
