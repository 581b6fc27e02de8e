#include "server/engine/planning.h"

#include <utility>

#include "server/base/status.h"
#include "server/sql/planner.h"

namespace gpuagg::engine {

const std::string* TableNames::Find(const std::string& sql) const {
  const auto known = names_.find(sql);
  return known == names_.end() ? nullptr : &known->second;
}

const std::string& TableNames::Add(const std::string& sql, std::string name) {
  if (bytes_ > capacity_bytes_) {
    names_.clear();
    bytes_ = 0;
  }
  bytes_ += 2 * sizeof(std::string) + sql.size() + name.size();
  return names_[sql] = std::move(name);
}

absl::StatusOr<table::VersionPointer> Planning::FindTable(const std::string& sql,
                                                          const table::Owner& owner,
                                                          TableNames& recent) {
  if (const std::string* name = recent.Find(sql)) return tables_.Resolve(*name, owner);
  ASSIGN_OR_RETURN(std::string name, NameIn(sql));
  return tables_.Resolve(recent.Add(sql, std::move(name)), owner);
}

absl::StatusOr<std::string> Planning::NameIn(const std::string& sql) {
  {
    const absl::ReaderMutexLock lock(&mutex_);
    if (const std::string* name = names_.Find(sql)) return *name;
  }
  ASSIGN_OR_RETURN(std::string name, TableNameOf(sql, limits_));
  const absl::MutexLock lock(&mutex_);
  return names_.Add(sql, std::move(name));
}

}  // namespace gpuagg::engine
