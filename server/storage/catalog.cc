#include "server/storage/catalog.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
#include "server/base/status.h"
#include "server/storage/placement.h"

namespace gpuagg::engine::table {
namespace {

absl::string_view NameOf(const VersionPointer& version) { return version->label().name; }

absl::Status NoTable(absl::string_view name) {
  return absl::NotFoundError(absl::StrCat("table \"", name, "\" does not exist"));
}

absl::Status CheckName(absl::string_view name) {
  if (name.empty()) return InvalidInput(sql_state::kInvalidName, "the table needs a name");
  if (name.size() > Catalog::kMaxNameBytes) {
    return InvalidInput(sql_state::kNameTooLong, "the table's name has ", name.size(),
                        " bytes, more than the limit of ", Catalog::kMaxNameBytes);
  }
  if (name.find('\0') == absl::string_view::npos) return absl::OkStatus();
  return InvalidInput(sql_state::kInvalidName,
                      "the table's name has a zero byte, which SQL cannot write");
}

absl::Status ChangedMeanwhile(const absl::Status& status) {
  return WithMessage(
      status, absl::StrCat("the table changed while the put was under way: ", status.message()));
}

VersionPointer WithName(std::span<const VersionPointer> tables, absl::string_view name) {
  const auto found = std::ranges::find(tables, name, NameOf);
  return found == tables.end() ? nullptr : *found;
}

absl::Status ReusedId(const PutHeader& header, absl::string_view difference) {
  return absl::InvalidArgumentError(absl::StrCat(
      "the put id \"", header.id, "\" has already been used on table \"", header.table, "\" with ",
      difference, ", so nothing was stored; give a new id unless this is meant as a repeat"));
}

absl::Status CheckSameHeader(const Put& put, const PutFingerprint& earlier) {
  if (put.fingerprint().header == earlier.header) return absl::OkStatus();
  return ReusedId(put.header(), "another mode, range or columns");
}

}  // namespace

class Catalog::TableLock {
 public:
  TableLock(Catalog& catalog, TableKey key) : catalog_(catalog), key_(std::move(key)) {
    const auto is_free = [this] {
      catalog_.writers_mutex_.AssertReaderHeld();
      return !catalog_.locked_tables_.contains(key_);
    };
    const absl::MutexLock lock(&catalog_.writers_mutex_, absl::Condition(&is_free));
    catalog_.locked_tables_.insert(key_);
  }
  TableLock(const TableLock&) = delete;
  TableLock& operator=(const TableLock&) = delete;
  ~TableLock() {
    const absl::MutexLock lock(&catalog_.writers_mutex_);
    catalog_.locked_tables_.erase(key_);
  }

 private:
  Catalog& catalog_;
  const TableKey key_;
};

Catalog::Catalog(PoolWriter write_pool, size_t max_host_bytes, size_t chunk_rows)
    : chunk_rows_(chunk_rows),
      memory_(max_host_bytes, [this] { indexer_.DropAll(); }),
      pools_(std::move(write_pool)),
      indexer_(memory_, pools_, [this] { return AllTables(); }),
      merger_(memory_, pools_, [this](const TableKey& key) { PublishMerge(key); }),
      placement_thread_([this] { FillPoolAsRoomAppears(); }) {}

Catalog::~Catalog() {
  pools_.Stop();
  placement_thread_.join();
}

absl::StatusOr<std::unique_ptr<Put>> Catalog::StartPut(PutHeader header) {
  RETURN_IF_ERROR(CheckName(header.table));
  if (header.id.size() > PutIds::kMaxBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the put's id has ", header.id.size(),
                                                   " bytes, more than the limit of ",
                                                   PutIds::kMaxBytes));
  }
  ASSIGN_OR_RETURN(std::unique_ptr<Put> put, Put::Start(memory_, std::move(header), chunk_rows_));
  // In this order, since a put's id is recorded before its table appears.
  const absl::Status status = CheckMode(put->header(), Find(put->header().key()).get());
  const std::optional<PutFingerprint> earlier = EarlierPut(put->header());
  RETURN_IF_ERROR(earlier ? CheckSameHeader(*put, *earlier) : status);
  return put;
}

absl::Status Catalog::SortAhead(Put& put, const RequestScope::Interruption& interruption) const {
  const PutHeader& header = put.header();
  VersionPointer current = Find(header.key());
  if (EarlierPut(header) || !CheckMode(header, current.get()).ok()) return absl::OkStatus();
  if (!header.extends()) current = nullptr;
  const RequestScope scope(&interruption, nullptr);
  return put.Sort(current != nullptr ? &current->contents() : nullptr);
}

absl::StatusOr<VersionPointer> Catalog::Commit(std::unique_ptr<Put> put,
                                               const RequestScope::Interruption& interruption) {
  RETURN_IF_ERROR(SortAhead(*put, interruption));
  const PutHeader& header = put->header();
  const TableKey key = header.key();
  const TableLock lock(*this, key);
  VersionPointer current = Find(key);
  if (const std::optional<PutFingerprint> earlier = EarlierPut(header)) {
    RETURN_IF_ERROR(CheckSameHeader(*put, *earlier));
    if (put->fingerprint().rows != earlier->rows) return ReusedId(header, "other rows");
    return current;
  }
  if (const absl::Status status = CheckMode(header, current.get()); !status.ok()) {
    return ChangedMeanwhile(status);
  }
  const bool extends = header.extends();
  if (const absl::Status status = put->Sort(extends ? &current->contents() : nullptr);
      !status.ok()) {
    return absl::IsInvalidArgument(status) ? ChangedMeanwhile(status) : status;
  }
  ASSIGN_OR_RETURN(
      MetadataPointer metadata,
      MergeMetadata(memory_, extends ? current->label().metadata : nullptr, header.metadata));
  Contents contents;
  if (extends) {
    contents = current->contents();
    merger_.ApplyFinished(key, contents);
    ASSIGN_OR_RETURN(contents, Extend(memory_, std::move(contents), *put));
    merger_.MergeForPut(key, contents);
  } else {
    ASSIGN_OR_RETURN(contents, put->Finish());
  }
  current = nullptr;
  Place(pools_, memory_, contents);
  Version::Label label{header.table, ++puts_, absl::Now(), header.owner, std::move(metadata)};
  label.on_index_wanted = &on_index_wanted_;
  if (!contents.order_by.empty()) label.row_numbers = std::make_shared<RowNumbers>();
  auto version = std::make_shared<const Version>(std::move(label), std::move(contents));
  UpdatePutIds(key, /*keeps_earlier=*/extends, put.get());
  Publish(key, version);
  merger_.Track(key, std::exchange(version, nullptr).get());
  // Unless a query still reads it, the old version has just left the pool.
  return MoveIntoPool(key);
}

absl::Status Catalog::Drop(const std::string& name, const Owner& owner) {
  RETURN_IF_ERROR(CheckName(name));
  const TableKey key{owner, name};
  const TableLock lock(*this, key);
  if (Find(key) == nullptr) return NoOwnTable(key);
  Publish(key, nullptr);
  merger_.Track(key, nullptr);
  UpdatePutIds(key, /*keeps_earlier=*/false, nullptr);
  spare_ranges_.TakeBackUseless();
  return absl::OkStatus();
}

absl::Status Catalog::NoOwnTable(const TableKey& key) const {
  const auto& [owner, name] = key;
  if (owner.is_shared() || Find({Owner(), name}) == nullptr) return NoTable(name);
  return absl::NotFoundError(
      absl::StrCat("table \"", name,
                   "\" is shared, and a client with an owner key changes only its private tables"));
}

absl::Status Catalog::CheckMode(const PutHeader& header, const Version* current) const {
  if (header.mode == PutMode::kCreate && current != nullptr) {
    return absl::AlreadyExistsError(absl::StrCat("table \"", header.table, "\" already exists"));
  }
  if (!header.extends()) return absl::OkStatus();
  if (current == nullptr) return NoOwnTable(header.key());
  RETURN_IF_ERROR(MatchColumns(current->schema(), header).status());
  RETURN_IF_ERROR(MatchOrder(current->contents(), header));
  return CheckAgreement(current->label().metadata, header.metadata);
}

std::optional<PutFingerprint> Catalog::EarlierPut(const PutHeader& header) const {
  const absl::MutexLock lock(&writers_mutex_);
  const auto ids = put_ids_.find(header.key());
  return ids == put_ids_.end() ? std::nullopt : ids->second.Find(header.id);
}

void Catalog::UpdatePutIds(const TableKey& key, bool keeps_earlier, const Put* put) {
  const absl::MutexLock lock(&writers_mutex_);
  if (!keeps_earlier) put_ids_.erase(key);
  if (put == nullptr || put->header().id.empty()) return;
  put_ids_.try_emplace(key, memory_).first->second.Add(put->header().id, put->fingerprint());
}

void Catalog::Publish(const TableKey& key, VersionPointer version) {
  const auto& [owner, name] = key;
  const std::string lowered = absl::AsciiStrToLower(name);
  VersionPointer old;  // freed once the lock is released
  const absl::MutexLock lock(&mutex_);
  Namespace& tables = tables_[owner];
  std::vector<VersionPointer>& variants = tables[lowered];
  if (const auto place = std::ranges::find(variants, name, NameOf); place != variants.end()) {
    old = std::move(*place);
    variants.erase(place);
  }
  if (version != nullptr) variants.push_back(std::move(version));
  if (variants.empty()) tables.erase(lowered);
  if (tables.empty()) tables_.erase(owner);
}

VersionPointer Catalog::MoveIntoPool(const TableKey& key) {
  VersionPointer current = Find(key);
  spare_ranges_.TakeBackUseless();
  if (current == nullptr || IsBestPlaced(pools_, current->contents())) return current;
  spare_ranges_.TakeBackAll();
  indexer_.DropAll();
  Contents contents = current->contents();
  if (!Place(pools_, memory_, contents)) return current;
  current = std::make_shared<const Version>(current->label(), std::move(contents));
  Publish(key, current);
  return current;
}

void Catalog::PublishMerge(const TableKey& key) {
  const TableLock lock(*this, key);
  VersionPointer current = Find(key);
  if (current == nullptr) return;
  Contents contents = current->contents();
  if (!merger_.ApplyFinished(key, contents)) return;
  Version::Label label = current->label();
  label.row_numbers = std::make_shared<RowNumbers>();
  auto merged = std::make_shared<const Version>(std::move(label), std::move(contents));
  if (!current->label().row_numbers->Retire()) return;
  Publish(key, merged);
  current = nullptr;
  merger_.Track(key, std::exchange(merged, nullptr).get());
  MoveIntoPool(key);
}

std::vector<VersionPointer> Catalog::AllTables() const {
  std::vector<VersionPointer> all;
  const absl::ReaderMutexLock lock(&mutex_);
  for (const auto& [owner, tables] : tables_) {
    for (const auto& [lowered, variants] : tables)
      all.insert(all.end(), variants.begin(), variants.end());
  }
  return all;
}

std::vector<TableKey> Catalog::TablesToMove() const {
  std::vector<TableKey> keys;
  for (const VersionPointer& table : AllTables()) {
    if (!IsBestPlaced(pools_, table->contents()))
      keys.emplace_back(table->label().owner, NameOf(table));
  }
  std::ranges::sort(keys, {}, &TableKey::second);
  return keys;
}

// Room appears when the last query on an old version ends, and that query must not wait for the
// copying.
void Catalog::FillPoolAsRoomAppears() {
  while (pools_.AwaitRoom()) {
    for (const TableKey& key : TablesToMove()) {
      const TableLock lock(*this, key);
      MoveIntoPool(key);
    }
  }
}

std::span<const VersionPointer> Catalog::CaseVariants(const Owner& owner,
                                                      absl::string_view name) const {
  std::array<char, kMaxNameBytes> lowered;
  const auto tables = tables_.find(owner);
  if (tables == tables_.end() || name.size() > lowered.size()) return {};
  std::ranges::transform(name, lowered.begin(), absl::ascii_tolower);
  const auto found = tables->second.find(absl::string_view(lowered.data(), name.size()));
  if (found == tables->second.end()) return {};
  return found->second;
}

VersionPointer Catalog::Find(const TableKey& key) const {
  const absl::ReaderMutexLock lock(&mutex_);
  return WithName(CaseVariants(key.first, key.second), key.second);
}

VersionPointer Catalog::FindVisible(absl::string_view name, const Owner& owner) const {
  const absl::ReaderMutexLock lock(&mutex_);
  VersionPointer own = WithName(CaseVariants(owner, name), name);
  return own != nullptr ? own : WithName(CaseVariants(Owner(), name), name);
}

absl::StatusOr<VersionPointer> Catalog::Resolve(absl::string_view name, const Owner& owner) const {
  const absl::ReaderMutexLock lock(&mutex_);
  return ResolveLocked(name, owner);
}

absl::Status Catalog::ResolveAll(std::span<const std::string> names, const Owner& owner,
                                 std::vector<VersionPointer>& tables) const {
  tables.reserve(tables.size() + names.size());
  const absl::ReaderMutexLock lock(&mutex_);
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(tables.emplace_back(), ResolveLocked(name, owner));
  }
  return absl::OkStatus();
}

absl::StatusOr<VersionPointer> Catalog::ResolveLocked(absl::string_view name,
                                                      const Owner& owner) const {
  std::span<const VersionPointer> variants = CaseVariants(owner, name);
  if (VersionPointer exact = WithName(variants, name)) return exact;
  if (!owner.is_shared()) {
    const std::span<const VersionPointer> shared = CaseVariants(Owner(), name);
    if (VersionPointer exact = WithName(shared, name)) return exact;
    if (variants.empty()) variants = shared;
  }
  if (variants.empty()) return NoTable(name);
  if (variants.size() == 1) return variants[0];
  return InvalidInput(sql_state::kAmbiguousAlias, "table name \"", name,
                      "\" is ambiguous: there are \"", NameOf(variants[0]), "\" and \"",
                      NameOf(variants[1]), "\"");
}

std::vector<VersionPointer> Catalog::List(const Owner& owner) const {
  std::vector<VersionPointer> listed;
  {
    const absl::ReaderMutexLock lock(&mutex_);
    for (const Owner& whose : {owner, Owner()}) {
      const auto tables = tables_.find(whose);
      if (tables == tables_.end()) continue;
      for (const auto& [lowered, variants] : tables->second) {
        listed.insert(listed.end(), variants.begin(), variants.end());
      }
    }
  }
  // Of two with one name, the owner's comes first and is kept.
  std::ranges::stable_sort(listed, {}, NameOf);
  listed.erase(std::ranges::unique(listed, {}, NameOf).begin(), listed.end());
  return listed;
}

}  // namespace gpuagg::engine::table
