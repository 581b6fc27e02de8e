#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "server/compiler/emitter.h"

// The steps of Compile(), which are in filters.cc, keys.cc and states.cc.

namespace gpuagg::engine {

// Emits the instructions that keep only the rows that pass every filter. Comparisons of a value
// with constants become one test of a range, whose bounds the host works out.
std::vector<ColumnBounds> EmitFilters(std::span<const Node> filters, Emitter& emitter);

// Packs the keys into as few bits as their ranges allow. Sets the keys of the program's layout, and
// its key_space.
void LayOutKeys(std::span<const Node> keys, Program& program);

// Emits the instructions that pack each row's keys and find its entry.
void EmitKeys(std::span<const Node> keys, const EntryLayout& layout, Emitter& emitter);

// Adds to the keys the words that wide minima and maxima need: see EntryLayout::candidate_words.
void MakeRoomForCandidates(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats,
                           Program& program);

// Gives each state its words in `layout`, after the keys, and emits the instructions that update
// them. Returns a kernels::Merge for each word of an entry.
std::vector<uint8_t> EmitStates(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats,
                                EntryLayout& layout, Emitter& emitter);

}  // namespace gpuagg::engine
