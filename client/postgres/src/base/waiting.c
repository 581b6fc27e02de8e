#include "postgres.h"

#include "base/waiting.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/procsignal.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

// What a callback has left for EndWait to act on.
static bool has_caught_error = false;
static bool has_lost_postmaster = false;

static bool MustStop(void) {
  return has_caught_error || has_lost_postmaster ||
         (INTERRUPTS_CAN_BE_PROCESSED() &&
          (QueryCancelPending || ProcDiePending || ClientConnectionLost));
}

// The part of CHECK_FOR_INTERRUPTS() that cannot end the process. DROP DATABASE, for one, waits
// until every backend has served its barrier.
static void ServeInterrupts(void) {
  if (!INTERRUPTS_CAN_BE_PROCESSED()) return;
  if (ProcSignalBarrierPending) ProcessProcSignalBarrier();
  if (LogMemoryContextPending) ProcessLogMemoryContextInterrupt();
}

static void SleepUntilReadable(int fd) {
  const int events = WaitLatchOrSocket(
      MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_POSTMASTER_DEATH, fd, -1, PG_WAIT_EXTENSION);
  ResetLatch(MyLatch);
  has_lost_postmaster = (events & WL_POSTMASTER_DEATH) != 0;
}

// Sleeps until `fd` is readable, if there is one, and serves interrupts. Returns whether the call
// must stop.
static bool Wait(void* context, int fd) {
  if (MustStop()) return true;
  MemoryContext caller = CurrentMemoryContext;
  PG_TRY();
  {
    if (fd != PGINVALID_SOCKET) SleepUntilReadable(fd);
    ServeInterrupts();
  }
  PG_CATCH();
  {
    MemoryContextSwitchTo(caller);
    has_caught_error = true;
  }
  PG_END_TRY();
  StartWait();
  return MustStop();
}

static bool IsInterrupted(void* context) { return Wait(context, PGINVALID_SOCKET); }

void SetWaitCallbacks(gpuagg_options* options) {
  gpuagg_options_set_interrupt(options, IsInterrupted, NULL);
  gpuagg_options_set_wait(options, Wait, NULL);
}

void StartWait(void) { pgstat_report_wait_start(PG_WAIT_EXTENSION); }

gpuagg_error* EndWait(gpuagg_error* error) {
  pgstat_report_wait_end();
  if (has_lost_postmaster) proc_exit(1);
  if (has_caught_error) {
    has_caught_error = false;
    gpuagg_error_free(error);
    PG_RE_THROW();
  }
  return error;
}
