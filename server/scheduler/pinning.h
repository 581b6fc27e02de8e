#pragma once

#include <cstddef>
#include <thread>

namespace gpuagg::engine {

// Binds the thread to one of the cores that this process may use, counting round from the last:
// the first are the likeliest to serve interrupts.
void PinToCore(std::thread& thread, size_t number);

}  // namespace gpuagg::engine
