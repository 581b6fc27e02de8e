#include "server/table/catalog.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "server/core/status.h"
#include "server/table/extend.h"

namespace gpuagg::engine::table {
namespace {

absl::string_view NameOf(const VersionPointer& version) { return version->label().name; }

absl::Status NoTable(absl::string_view name) {
  return absl::NotFoundError(absl::StrCat("table \"", name, "\" does not exist"));
}

absl::Status CheckName(absl::string_view name) {
  if (name.empty()) return absl::InvalidArgumentError("the table needs a name");
  if (name.size() > Catalog::kMaxNameBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the table's name has ", name.size(),
                                                   " bytes, more than the limit of ",
                                                   Catalog::kMaxNameBytes));
  }
  if (name.find('\0') == absl::string_view::npos) return absl::OkStatus();
  return absl::InvalidArgumentError("the table's name has a zero byte, which SQL cannot write");
}

bool Extends(PutMode mode) { return mode == PutMode::kAppend || mode == PutMode::kReplaceRange; }

absl::Status CheckMode(const PutHeader& header, const Version* current) {
  if (header.mode == PutMode::kCreate && current != nullptr) {
    return absl::AlreadyExistsError(absl::StrCat("table \"", header.table, "\" already exists"));
  }
  if (!Extends(header.mode)) return absl::OkStatus();
  if (current == nullptr) return NoTable(header.table);
  return MatchColumns(current->schema(), header).status();
}

}  // namespace

class Catalog::Turn {
 public:
  Turn(Catalog& catalog, std::string name) : catalog_(catalog), name_(std::move(name)) {
    const auto is_free = [this] {
      catalog_.turns_mutex_.AssertReaderHeld();
      return !catalog_.turns_.contains(name_);
    };
    const absl::MutexLock lock(&catalog_.turns_mutex_, absl::Condition(&is_free));
    catalog_.turns_.insert(name_);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    const absl::MutexLock lock(&catalog_.turns_mutex_);
    catalog_.turns_.erase(name_);
  }

 private:
  Catalog& catalog_;
  const std::string name_;
};

Catalog::Catalog(PoolWriter write_pool, size_t max_host_bytes, size_t chunk_rows)
    : chunk_rows_(chunk_rows),
      memory_(max_host_bytes),
      pools_(std::move(write_pool)),
      mover_([this] { FillPoolAsRoomAppears(); }) {}

Catalog::~Catalog() {
  pools_.Stop();
  mover_.join();
}

absl::StatusOr<std::unique_ptr<Put>> Catalog::StartPut(PutHeader header) {
  RETURN_IF_ERROR(CheckName(header.table));
  if (header.id.size() > PutIds::kMaxBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the put's id has ", header.id.size(),
                                                   " bytes, more than the limit of ",
                                                   PutIds::kMaxBytes));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Put> put, Put::Start(memory_, std::move(header), chunk_rows_));
  // In this order, since a put's id is noted before its table appears.
  absl::Status status = CheckMode(put->header(), Find(put->header().table).get());
  if (status.ok() || HasTakenEffect(put->header())) return put;
  return status;
}

absl::StatusOr<VersionPointer> Catalog::Commit(std::unique_ptr<Put> put) {
  const PutHeader& header = put->header();
  const Turn turn(*this, header.table);
  VersionPointer current = Find(header.table);
  if (HasTakenEffect(header)) return current;
  if (const absl::Status status = CheckMode(header, current.get()); !status.ok()) {
    return absl::Status(
        status.code(),
        absl::StrCat("the table changed while the put was under way: ", status.message()));
  }
  ASSIGN_OR_RETURN(Contents contents, Extends(header.mode)
                                          ? Extend(memory_, current->contents(), *put)
                                          : put->Finish());
  current = nullptr;
  pools_.Place(contents.chunks);
  if (!Extends(header.mode)) ForgetPuts(header.table);
  NoteEffect(header);
  Publish(header.table,
          std::make_shared<const Version>(Version::Label{header.table, ++puts_, absl::Now()},
                                          std::move(contents)));
  // Unless a query still reads it, the old version has just left the pool.
  return MoveIntoPool(header.table);
}

absl::Status Catalog::Drop(const std::string& name) {
  RETURN_IF_ERROR(CheckName(name));
  const Turn turn(*this, name);
  if (Find(name) == nullptr) return NoTable(name);
  Publish(name, nullptr);
  ForgetPuts(name);
  return absl::OkStatus();
}

bool Catalog::HasTakenEffect(const PutHeader& header) const {
  const absl::MutexLock lock(&put_ids_mutex_);
  const auto ids = put_ids_.find(header.table);
  return ids != put_ids_.end() && ids->second.Contains(header.id);
}

void Catalog::NoteEffect(const PutHeader& header) {
  if (header.id.empty()) return;
  const absl::MutexLock lock(&put_ids_mutex_);
  put_ids_.try_emplace(header.table, memory_).first->second.Add(header.id);
}

void Catalog::ForgetPuts(const std::string& name) {
  const absl::MutexLock lock(&put_ids_mutex_);
  put_ids_.erase(name);
}

void Catalog::Publish(const std::string& name, VersionPointer version) {
  const std::string key = absl::AsciiStrToLower(name);
  VersionPointer old;  // freed once the lock is released
  const absl::MutexLock lock(&mutex_);
  std::vector<VersionPointer>& namesakes = tables_[key];
  if (const auto place = std::ranges::find(namesakes, name, NameOf); place != namesakes.end()) {
    old = std::move(*place);
    namesakes.erase(place);
  }
  if (version != nullptr) namesakes.push_back(std::move(version));
  if (namesakes.empty()) tables_.erase(key);
}

VersionPointer Catalog::MoveIntoPool(const std::string& name) {
  VersionPointer current = Find(name);
  if (current == nullptr || pools_.AreBestPlaced(current->contents().chunks)) return current;
  Contents contents = current->contents();
  if (!pools_.Place(contents.chunks)) return current;
  current = std::make_shared<const Version>(current->label(), std::move(contents));
  Publish(name, current);
  return current;
}

// Room appears when the last query on an old version ends, and that query should not wait for this.
void Catalog::FillPoolAsRoomAppears() {
  while (pools_.AwaitRoom()) {
    std::vector<std::string> names;
    for (const VersionPointer& table : List()) {
      if (!pools_.AreBestPlaced(table->contents().chunks)) names.emplace_back(NameOf(table));
    }
    for (const std::string& name : names) {
      const Turn turn(*this, name);
      MoveIntoPool(name);
    }
  }
}

VersionPointer Catalog::Find(absl::string_view name) const {
  VersionPointer table = Resolve(name).value_or(nullptr);
  return table != nullptr && NameOf(table) == name ? table : nullptr;
}

absl::StatusOr<VersionPointer> Catalog::Resolve(absl::string_view name) const {
  std::array<char, kMaxNameBytes> key;
  if (name.size() > key.size()) return NoTable(name);
  std::ranges::transform(name, key.begin(), absl::ascii_tolower);
  const absl::ReaderMutexLock lock(&mutex_);
  const auto found = tables_.find(absl::string_view(key.data(), name.size()));
  if (found == tables_.end()) return NoTable(name);
  const std::vector<VersionPointer>& namesakes = found->second;
  if (namesakes.size() == 1) return namesakes[0];
  const auto exact = std::ranges::find(namesakes, name, NameOf);
  if (exact != namesakes.end()) return *exact;
  return absl::InvalidArgumentError(
      absl::StrCat("table name \"", name, "\" is ambiguous: there are \"", NameOf(namesakes[0]),
                   "\" and \"", NameOf(namesakes[1]), "\""));
}

std::vector<VersionPointer> Catalog::List() const {
  std::vector<VersionPointer> tables;
  {
    const absl::ReaderMutexLock lock(&mutex_);
    for (const auto& [key, namesakes] : tables_) {
      tables.insert(tables.end(), namesakes.begin(), namesakes.end());
    }
  }
  std::ranges::sort(tables, {}, NameOf);
  return tables;
}

}  // namespace gpuagg::engine::table
