// Two threads write one variable while they hold a mutex only as readers. tests/sanitize.sh expects
// ThreadSanitizer to report it, which shows that visible_mutex.cc and the suppressions hide no such
// race. With any argument they hold the mutex as writers, and there must be no report.

#include <atomic>
#include <cstdint>
#include <thread>

#include "absl/synchronization/mutex.h"

int main(int argc, char** /*argv*/) {
  absl::Mutex mutex;
  int64_t count = 0;  // a whole word, since ThreadSanitizer remembers few accesses to each
  std::atomic<bool> is_first_done = false;
  const auto add = [&] {
    argc > 1 ? mutex.Lock() : mutex.ReaderLock();
    ++count;
    argc > 1 ? mutex.Unlock() : mutex.ReaderUnlock();
    is_first_done.store(true, std::memory_order_relaxed);
  };
  std::thread first(add);
  // A relaxed load keeps the two apart in time, but does not order them.
  while (!is_first_done.load(std::memory_order_relaxed)) std::this_thread::yield();
  add();
  first.join();
  return count == 2 ? 0 : 1;
}
