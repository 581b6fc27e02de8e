#include "server/scheduler/pinning.h"

#include <pthread.h>
#include <sched.h>

#include <cstring>
#include <iostream>
#include <vector>

namespace gpuagg::engine {

void PinToCore(std::thread& thread, size_t number) {
  cpu_set_t set;
  int error = pthread_getaffinity_np(pthread_self(), sizeof set, &set);
  if (error == 0) {
    std::vector<int> cores;
    for (int core = CPU_SETSIZE - 1; core >= 0; --core) {
      if (CPU_ISSET(core, &set)) cores.push_back(core);
    }
    CPU_ZERO(&set);
    CPU_SET(cores[number % cores.size()], &set);
    error = pthread_setaffinity_np(thread.native_handle(), sizeof set, &set);
  }
  if (error != 0) std::cerr << "a dispatcher stays unpinned: " << std::strerror(error) << "\n";
}

}  // namespace gpuagg::engine
