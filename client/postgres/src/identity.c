#include "postgres.h"

#include "identity.h"

#include "access/xlog.h"
#include "catalog/pg_control.h"
#include "common/hmac.h"
#include "common/sha2.h"
#include "miscadmin.h"
#include "utils/builtins.h"

const char* DatabaseId(void) {
  return psprintf(UINT64_FORMAT "/%u", GetSystemIdentifier(), MyDatabaseId);
}

// The key comes from the cluster's authentication nonce: 32 random bytes that initdb writes to
// pg_control. Physical backups carry them, dumps do not, and no SQL function shows them.
//
// The address is mixed in because a role that may create a foreign server chooses where the key is
// sent, and must not learn one that is good anywhere else.
char* OwnerKey(const char* address) {
  const char* subject = psprintf("gpuagg owner %s %s", DatabaseId(), address);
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
