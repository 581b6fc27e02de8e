#include "server/exec/compact_lookups.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/synchronization/mutex.h"
#include "server/base/status.h"
#include "server/base/threads.h"
#include "server/compiler/program.h"
#include "server/exec/compact_table.h"
#include "server/exec/entry_function.h"
#include "server/exec/joined_sides.h"
#include "server/exec/lookup_cache.h"
#include "server/exec/text_set.h"
#include "server/scalar/regex/cache.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kBatchValues = TextSet::Batch::kMaxTexts;
// With several, the threads of a round end at about the same time.
constexpr size_t kBatchesPerThread = 8;
constexpr size_t kTextBytesPerStep = 16;  // see RequestScope::Spend()
constexpr absl::Duration kTimeBetweenPolls = absl::Milliseconds(2);

std::span<const absl::string_view> EntriesOf(const LookupRequest& request, size_t table) {
  return request.query.DictionaryOf(request.tables[table].input->column).entries();
}

// What the cache keeps: the tables of one request, and their texts. One thread at a time has it.
class CompactLookups {
 public:
  explicit CompactLookups(const LookupRequest& request) {
    for (const auto& table : request.tables) tables.emplace_back(table.input->expr.type);
    if (request.domain != nullptr) texts = std::make_shared<TextSet>();
  }

  // Waits until no other thread has it. Fails if the request is interrupted first.
  absl::Status Acquire() {
    while (!mutex_.LockWhenWithTimeout(absl::Condition(&is_free_), kTimeBetweenPolls)) {
      mutex_.Unlock();
      if (!RequestScope::Spend(RequestScope::kStepsPerPoll + 1)) return RequestScope::status();
    }
    is_free_ = false;
    mutex_.Unlock();
    return absl::OkStatus();
  }
  void Release() {
    const absl::MutexLock lock(&mutex_);
    is_free_ = true;
  }

  size_t bytes() const {
    size_t bytes = texts != nullptr ? texts->bytes() : 0;
    for (const CompactTable& table : tables) bytes += table.bytes();
    return bytes;
  }

  std::vector<CompactTable> tables;
  std::shared_ptr<TextSet> texts;
  // Any thread may read these. The second counts the codes that all tables together cover.
  std::atomic<bool> is_usable = true;
  std::atomic<size_t> codes = 0;

 private:
  absl::Mutex mutex_;
  bool is_free_ = true;
};

// Evaluates the values that one table lacks, in the rounds of a TextSet.
class Extender {
 public:
  Extender(const LookupRequest& request, size_t index, std::span<const Value> parameters,
           CompactLookups& lookups)
      : request_(request),
        input_(*request.tables[index].input),
        entries_(EntriesOf(request, index)),
        lookups_(lookups),
        table_(lookups.tables[index]),
        threads_(ThreadsForEntries(end() - table_.count())),
        batches_(threads_ * kBatchesPerThread) {
    for (size_t i = 0; i < threads_; ++i) workers_.emplace_back(input_, parameters, request.query);
  }

  // `charge` covers what the tables hold beyond `cached_bytes`.
  absl::Status Run(size_t cached_bytes, MemoryCharge& charge) {
    const auto cover = [&](size_t more) {
      return charge.Cover(lookups_.bytes() - cached_bytes + more);
    };
    RETURN_IF_ERROR(cover(table_.BytesToReserve(end())));
    table_.Reserve(end());
    for (size_t first = table_.count(); first < end();) {
      const size_t count = std::min(end() - first, batches_.size() * kBatchValues);
      const std::span batches = std::span(batches_).first(DivideUp(count, kBatchValues));
      RETURN_IF_ERROR(Evaluate(first, batches));
      if (!lookups_.is_usable) return absl::OkStatus();
      if (lookups_.texts != nullptr) {
        RETURN_IF_ERROR(cover(lookups_.texts->BytesToAdd(batches)));
        absl::Cleanup if_it_throws = [this] { lookups_.is_usable = false; };
        lookups_.texts->Add(batches, threads_);
        std::move(if_it_throws).Cancel();
      }
      lookups_.codes += first == 0 ? count - 1 : count;
      table_.Commit(first += count);
    }
    return absl::OkStatus();
  }

 private:
  struct Worker {
    Worker(const Input& input, std::span<const Value> parameters, const Query& query)
        : function(input, parameters, KeyTextsOf(query)) {}

    EntryFunction function;
    regex::Cache patterns;
    MemoryCharge charge;
    size_t batch_bytes = 0;  // of the batches that it has filled in this round
    absl::Status status;
  };

  size_t end() const { return 1 + entries_.size(); }

  absl::Status Evaluate(size_t first, std::span<TextSet::Batch> batches) {
    std::atomic<size_t> next = 0;
    RunInParallel(std::min(threads_, batches.size()), [&](size_t thread) {
      Worker& worker = workers_[thread];
      std::optional<regex::Cache::Use> use;
      if (threads_ > 1) use.emplace(worker.patterns);
      worker.batch_bytes = 0;
      for (size_t batch = next++; batch < batches.size(); batch = next++) {
        const size_t start = first + batch * kBatchValues;
        worker.status = Fill(start, std::min(start + kBatchValues, end()), batches[batch], worker);
        if (!worker.status.ok()) next = batches.size();
        if (!worker.status.ok()) break;
      }
    });
    RETURN_IF_ERROR(RequestScope::status());
    for (const Worker& worker : workers_) {
      if (absl::IsResourceExhausted(worker.status)) return worker.status;
      // Such an error must fail only the rows that meet it, which takes a Cell.
      if (!worker.status.ok()) lookups_.is_usable = false;
    }
    return absl::OkStatus();
  }

  absl::Status Fill(size_t first, size_t end, TextSet::Batch& batch, Worker& worker) {
    batch.Clear();
    for (size_t index = first; index < end; ++index) {
      const absl::string_view entry = index > 0 ? entries_[index - 1] : "";
      if (!RequestScope::Spend(1 + entry.size() / kTextBytesPerStep)) return RequestScope::status();
      if (index > 0 && worker.function.is_direct()) {
        table_.Set(index, {worker.function.Directly(entry)});
        continue;
      }
      if (index > 0 && input_.is_bare_column()) {
        RETURN_IF_ERROR(SetText(index, entry, batch, worker));
        continue;
      }
      const absl::StatusOr<Value> value =
          index > 0 ? worker.function.Of(entry) : worker.function.OfNull();
      RETURN_IF_ERROR(value.status());
      if (const auto* text = std::get_if<std::string>(&*value)) {
        RETURN_IF_ERROR(SetText(index, *text, batch, worker));
        continue;
      }
      ASSIGN_OR_RETURN(const kernels::Cell cell, CellOf(*value, input_.expr.type));
      if (!table_.Set(index, cell)) return absl::OutOfRangeError("the value stands for NULL");
    }
    worker.batch_bytes += batch.bytes();
    return absl::OkStatus();
  }

  absl::Status SetText(size_t index, absl::string_view text, TextSet::Batch& batch,
                       Worker& worker) {
    const Dictionary* start = request_.start;
    const std::optional<int32_t> code = start != nullptr ? start->Find(text) : std::nullopt;
    table_.Set(index, {code.value_or(start != nullptr ? start->entries().size() : 0)});
    if (!code) batch.Number(*lookups_.texts, text, table_.NumberAt(index));
    return worker.charge.Cover(worker.batch_bytes + batch.bytes());
  }

  const LookupRequest& request_;
  const Input& input_;
  const std::span<const absl::string_view> entries_;
  CompactLookups& lookups_;
  CompactTable& table_;
  const size_t threads_;
  std::deque<Worker> workers_;
  std::vector<TextSet::Batch> batches_;
};

// Returns whether there was anything to evaluate.
bool Extend(const LookupRequest& request, CompactLookups& lookups, absl::Status& status) {
  const size_t cached_bytes = lookups.bytes();
  MemoryCharge charge;
  std::optional<std::vector<Value>> parameters;
  for (size_t i = 0; i < request.tables.size() && status.ok() && lookups.is_usable; ++i) {
    if (lookups.tables[i].count() > EntriesOf(request, i).size()) continue;
    if (!parameters) parameters.emplace();
    if (UsesParameters(request.tables[i].input->expr)) {
      request.query.ReadParameters(request.first_call, *parameters);
    }
    status = CatchOutOfMemory(
        [&] { return Extender(request, i, *parameters, lookups).Run(cached_bytes, charge); });
  }
  return parameters.has_value();
}

std::shared_ptr<Lookups> ViewOf(const CompactRequest& wanted, CompactLookups& compact) {
  const LookupRequest& request = wanted.request;
  const auto lookups = std::make_shared<Lookups>();
  size_t most_texts = 0;
  for (size_t i = 0; i < compact.tables.size(); ++i) {
    const size_t codes = EntriesOf(request, i).size();
    lookups->tables.push_back(compact.tables[i].View(codes, !IsSparse(wanted.rows, codes)));
    most_texts += 1 + codes;
  }
  if (compact.texts != nullptr) {
    // A later version may have added texts, and the domain has no room for those.
    lookups->computed.emplace(compact.texts, std::min(compact.texts->size(), most_texts));
  }
  return lookups;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Lookups>> FindCompactLookups(const CompactRequest& wanted) {
  const LookupRequest& request = wanted.request;
  const Query& query = request.query;
  LookupCache* const cache = query.lookup_cache;
  if (cache == nullptr || !LookupCache::CanKeepTables(request) ||
      (request.domain != nullptr && request.domain->is_ordered)) {
    return nullptr;
  }
  const SourceColumn& column =
      query.source.columns[query.plan().columns[request.tables[0].input->column]];
  const bool follows_dictionary = request.tables.size() == 1 && request.start == nullptr;
  const std::shared_ptr<const void>& source = follows_dictionary ? *column.lineage : query.table;
  const std::string key = LookupCache::KeyOfCompact(request, source.get());
  auto compact = std::static_pointer_cast<CompactLookups>(cache->Find(key));

  size_t codes = 0;
  for (size_t i = 0; i < request.tables.size(); ++i) codes += EntriesOf(request, i).size();
  const size_t lacking = codes - (compact == nullptr ? 0 : std::min(codes, compact->codes.load()));
  if (IsSparse(wanted.sparse_rows, lacking)) return nullptr;
  if (compact == nullptr) {
    // It is cached while still empty, so that other requests wait for it instead of making theirs.
    compact = std::make_shared<CompactLookups>(request);
    if (auto cached = cache->Add(key, source, compact, 0)) {
      compact = std::static_pointer_cast<CompactLookups>(cached);
    }
  }
  if (!compact->is_usable) return nullptr;

  RETURN_IF_ERROR(compact->Acquire());
  const absl::Cleanup release = [&] { compact->Release(); };
  const bool is_new = compact->tables[0].count() == 0;
  absl::Status status;
  const bool has_grown = Extend(request, *compact, status);
  if (!compact->is_usable || (is_new && !status.ok())) {
    // An unusable one stays in the cache, to spare other requests the attempt.
    const bool is_usable = compact->is_usable;
    CompactLookups empty(request);
    compact->tables = std::move(empty.tables);
    compact->texts = std::move(empty.texts);
    compact->codes = 0;
    cache->Add(key, source, compact, 0);
    if (!is_usable && status.ok()) return nullptr;
    return status;
  }
  // A pool that is in the host's memory may hold the tables a second time.
  size_t bytes = compact->bytes();
  for (const CompactTable& table : compact->tables) bytes += query.runs_on_cpu ? table.bytes() : 0;
  const bool is_cached =
      (has_grown ? cache->Add(key, source, compact, bytes) : cache->Find(key)) == compact;
  RETURN_IF_ERROR(status);

  const int pool = query.common_pool;
  if (is_cached && wanted.may_write_pool && cache->spare_room() != nullptr && pool != kNoPool &&
      column.strings.pool == pool) {
    for (CompactTable& table : compact->tables)
      table.CopyToPool(*cache->spare_room(), pool, source);
  }
  std::shared_ptr<Lookups> lookups = ViewOf(wanted, *compact);
  lookups->cached = compact;
  lookups->bytes = is_cached ? 0 : compact->bytes();
  return lookups;
}

}  // namespace gpuagg::engine
