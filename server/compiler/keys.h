#pragma once

#include <span>

#include "server/compiler/analysis.h"
#include "server/compiler/emitter.h"
#include "server/compiler/program.h"

namespace gpuagg::engine {

// Packs the keys into as few bits as their ranges allow. Sets the keys of the program's layout, and
// its key_space.
void LayOutKeys(std::span<const Node> keys, Program& program);

// Emits the instructions that pack each row's keys and find its entry.
void EmitKeys(std::span<const Node> keys, const EntryLayout& layout, Emitter& emitter);

}  // namespace gpuagg::engine
