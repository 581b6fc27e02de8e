// Who this database is, to a gpuagg server. A standby has its primary's identity. A restored dump
// has another, and so has a database made from this one as a template.
#pragma once

// Tells databases apart, and is no secret.
const char* DatabaseId(void);

// The secret that makes this database the owner of its copies on the server at this address.
char* OwnerKey(const char* address);
