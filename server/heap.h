#pragma once

#include <thread>

namespace gpuagg::engine {

// Gives freed memory back to the system, until the thread is destroyed. Otherwise each of malloc's
// arenas would stay as large as it ever was, and with many threads their sum keeps growing.
std::jthread StartTrimmingHeap();

}  // namespace gpuagg::engine
