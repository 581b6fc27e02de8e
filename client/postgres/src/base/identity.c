#include "postgres.h"

#include "base/identity.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "base/extension.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_control.h"
#include "common/hashfn.h"
#include "common/hmac.h"
#include "common/sha2.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

// Holds the DataDirectoryId of the cluster that last loaded a copy. It is a sequence because
// changes to one reach standbys, and outlast a rollback as a load does.
#define PRIMARY_SEQUENCE "gpuagg_fdw_primary"

const char* DatabaseId(void) {
  return psprintf(UINT64_FORMAT "/%u", GetSystemIdentifier(), MyDatabaseId);
}

// Identifies the data directory. The id outlasts a restart, but differs in a copy of the directory:
// a copy of its files has another inode and time of birth, and a snapshot of its disk is at another
// path or on another host. The timeline is not enough, since two promotions may pick one number,
// and a backup that is simply started keeps its own.
static int64 DataDirectoryId(void) {
  struct statx file;
  struct utsname host;
  if (statx(AT_FDCWD, XLOG_CONTROL_FILE, 0, STATX_INO | STATX_BTIME, &file) != 0 ||
      uname(&host) != 0) {
    ereport(ERROR, errcode_for_file_access(), errmsg("could not identify the data directory: %m"));
  }
  char* place = psprintf("%s %s %llu %lld.%u", host.nodename, DataDir, file.stx_ino,
                         file.stx_btime.tv_sec, file.stx_btime.tv_nsec);
  return (int64)(hash_bytes_extended((const uint8*)place, strlen(place), 0) >> 1);
}

// Calls a function on the sequence, whatever the user's rights on that. NULL is given as 0.
static int64 CallOnSequence(Oid function, Oid sequence, int64 value) {
  FmgrInfo info;
  fmgr_info(function, &info);
  LOCAL_FCINFO(call, 2);
  InitFunctionCallInfoData(*call, &info, info.fn_nargs, InvalidOid, NULL, NULL);
  call->args[0] = (NullableDatum){ObjectIdGetDatum(sequence)};
  call->args[1] = (NullableDatum){Int64GetDatum(value)};
  Oid user;
  int context;
  GetUserIdAndSecContext(&user, &context);
  SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, context | SECURITY_LOCAL_USERID_CHANGE);
  const Datum result = FunctionCallInvoke(call);
  SetUserIdAndSecContext(user, context);
  return call->isnull ? 0 : DatumGetInt64(result);
}

static int64 ReadSequence(Oid sequence) {
  return CallOnSequence(F_PG_SEQUENCE_LAST_VALUE, sequence, 0);
}

// The timeline keeps a promoted cluster's standbys from the former primary's copies, whose id the
// sequence holds until the next load.
char* PrimaryId(const ForeignServer* server) {
  if (!RecoveryInProgress()) {
    return psprintf(INT64_FORMAT "/%u", DataDirectoryId(), GetWALInsertionTimeLine());
  }
  const Oid sequence = FindExtensionRelation(server, PRIMARY_SEQUENCE);
  const int64 directory = OidIsValid(sequence) ? ReadSequence(sequence) : 0;
  TimeLineID timeline;
  GetXLogReplayRecPtr(&timeline);
  return psprintf(INT64_FORMAT "/%u", directory, timeline);
}

void PublishPrimaryId(const ForeignServer* server) {
  const Oid sequence = FindExtensionRelation(server, PRIMARY_SEQUENCE);
  const int64 directory = DataDirectoryId();
  if (ReadSequence(sequence) == directory) return;
  CallOnSequence(F_SETVAL_REGCLASS_INT8, sequence, directory);
  XLogFlush(XactLastRecEnd);
}

// The key comes from the cluster's authentication nonce: 32 random bytes that initdb writes to
// pg_control. Physical backups carry them, dumps do not, and no SQL function shows them.
//
// The address is mixed in because a role that may create a foreign server chooses where the key is
// sent, and must not learn one that is good anywhere else.
char* OwnerKey(const char* primary_id, const char* address) {
  const char* subject = psprintf("gpuagg owner %s %s %s", DatabaseId(), primary_id, address);
  uint8 key[PG_SHA256_DIGEST_LENGTH];
  pg_hmac_ctx* hmac = pg_hmac_create(PG_SHA256);
  if (pg_hmac_init(hmac, (const uint8*)GetMockAuthenticationNonce(), MOCK_AUTH_NONCE_LEN) < 0 ||
      pg_hmac_update(hmac, (const uint8*)subject, strlen(subject)) < 0 ||
      pg_hmac_final(hmac, key, sizeof key) < 0) {
    elog(ERROR, "could not compute the owner key: %s", pg_hmac_error(hmac));
  }
  pg_hmac_free(hmac);
  char* text = palloc0(2 * sizeof key + 1);
  hex_encode((const char*)key, sizeof key, text);
  return text;
}
