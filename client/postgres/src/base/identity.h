// How a gpuagg server identifies this database. A standby has its primary's identity. A cluster
// that can write has one of its own, even if it began as a standby or a physical backup. So has a
// restored dump, and a database made from this one as a template.
#pragma once

#include "foreign/foreign.h"

// Tells apart databases whose OIDs have different meanings, and is no secret.
const char* DatabaseId(void);

// Tells apart the clusters that descend from one initdb and can write, and is no secret. A standby
// gives its primary's.
char* PrimaryId(const ForeignServer* server);
// Lets standbys compute this cluster's PrimaryId. ROLLBACK does not undo it.
void PublishPrimaryId(const ForeignServer* server);

// The secret that makes this database the owner of its copies on the server at this address.
char* OwnerKey(const char* primary_id, const char* address);
