#pragma once

#include "server/base/limits.h"
#include "server/base/working_memory.h"
#include "server/exec/lookup_cache.h"
#include "server/exec/shared_scans.h"
#include "server/scheduler/scheduler.h"

// server/exec runs a plan's stages, and turns a *Query* (query.h) into an *Answer*.
//
// A query has one or more *calls*, each with its own parameters and rows. A *QueryRun*
// (query_run.h) answers them in order, and a *BatchRun* (batch_run.h) answers one call whose rows
// arrive in batches. For each call, ChooseStrategy() (strategy.h) picks one of four ways to run
// the plan's scans:
//
//   small call       small_calls.h    many calls in one task, a *segment* of rows for each
//   staged call      staged_call.h    only the rows that it matches, and all its stages, in one job
//   shared scan      shared_scans.h   one *pass* over a table, for all the calls that wait for it
//   dedicated scan   large_call.h     passes of its own, into a group table kept on the device
//                    selection.h      or, for a selection, into columns that come back in order
//
// All four use the same parts. A *Scan* (scan.h) is a stage made ready to run, and a *ScanTask*
// (scan_task.h) writes it into a job. The work is cut into *morsels* of one job each, and the
// *MorselLoop* (morsel_loop.h) runs them. Rows that several devices read are first divided into a
// *share* for each (shares.h). The groups that come back go to an Accumulator, in server/result,
// which runs the host's stages.

namespace gpuagg::engine {

// What all runs share. Thread-safe.
struct Executor {
  Scheduler& scheduler;
  const Limits& limits;
  WorkingMemory* working_memory = nullptr;  // if null, no run is refused memory
  SharedScans shared_scans{scheduler};
  LookupCache lookup_cache{LookupCache::CapacityFor(limits)};
};

}  // namespace gpuagg::engine
