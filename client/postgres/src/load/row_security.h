// A copy has no row policies, so a load refuses to read a table that has row security. The check
// is made whenever a plan runs, which covers views, subqueries, functions, cursors and parallel
// workers.
#pragma once

void InstallRowSecurityCheck(void);

// Between these, a query that reads such a table fails, whether or not its role bypasses the
// policies. An error ends the check too. The first gives a value for the second.
int StartRefusingRowSecurity(void);
void EndRefusingRowSecurity(int level);
