#pragma once

#include <cstddef>
#include <memory>

#include "server/data/source.h"
#include "server/storage/host_memory.h"
#include "server/storage/text_dictionary.h"

namespace gpuagg::engine::table {

class Pools;

// A dictionary's strings in a pool, laid out as kernels/abi/strings.h says. As with the dictionary
// itself, a copy of this object takes constant time, shares the room, and goes on seeing the
// strings that it had while another is updated.
class DictionaryCopy {
 public:
  // Whether Update() has strings to write. It has none if one of them is too long for a kernel.
  bool Lags(const TextDictionary& dictionary) const;

  // Writes the strings that were added since the last update. If it cannot, it gives up all its
  // room. Returns whether anything has changed. REQUIRES: no code has changed its string.
  bool Update(Pools& pools, const PoolInfo& pool, HostMemory& memory,
              const TextDictionary& dictionary);
  // Gives up its room, and returns whether it had any.
  bool Reset();

  // The result has no pool unless all of the dictionary is there.
  PooledStrings Locate(const TextDictionary& dictionary) const;
  // What it takes of a pool that is in the host's memory.
  size_t host_bytes() const;

 private:
  struct Ranges;

  std::shared_ptr<const Ranges> ranges_;  // null if it holds no strings
};

}  // namespace gpuagg::engine::table
