#pragma once

#include <string>
#include <string_view>
#include <vector>

// Whether an answer may depend on an ordered dictionary's order, or on a timestamp's zone.
//
// The server knows neither: it sorts categories by value, and reckons days in UTC. So each use of
// such a column must be one of a few forms that are known to be right. The Python package's
// _column_uses.py has the same rules.
namespace gpuagg::internal {

bool MayNeedOrder(std::string_view sql, const std::string& column);

// `instants` names the columns and the parameters that are of type timestamptz.
bool MayNeedZone(std::string_view sql, const std::string& column,
                 const std::vector<std::string>& instants);

}  // namespace gpuagg::internal
