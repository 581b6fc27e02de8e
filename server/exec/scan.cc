#include "server/exec/scan.h"

#include <algorithm>
#include <cstring>
#include <iterator>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/compiler/domain_texts.h"
#include "server/compiler/scan_stats.h"
#include "server/exec/find_rows.h"
#include "server/exec/joined_sides.h"
#include "server/exec/string_work.h"
#include "server/exec/used_codes.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kFewestExpectedGroups = 8;
constexpr uint64_t kMinCapacity = 16;
// Dense keys are worth a table of their own size even if few of them occur.
constexpr uint64_t kAlwaysDenseKeys = 64;
constexpr uint64_t kTableGrowth = 4;
constexpr uint64_t kMostExpectedGroups = uint64_t{1} << 40;
// Copying a smaller look-up table into every morsel costs little beside the morsel itself.
constexpr size_t kMinLeasedWords = 256 * kKiB / kWordBytes;
// A column that spans many more exponents than the default has outliers, which must not widen the
// states of every group.
constexpr int kMostExtraDigits = 2;

std::optional<ValueRange> MagnitudesOf(const Expr& expr, const ScanStats& stats) {
  const bool only_widens = expr.op == Op::kCast && expr.type.id == TypeId::kFloat8;
  const Expr& inner = only_widens ? expr.args[0] : expr;
  if (inner.op != Op::kColumn || !inner.type.is_float()) return std::nullopt;
  return stats.columns[inner.index].magnitudes;
}

std::optional<ExponentRange> MeasuredExponents(const State& state, const ScanStats& stats) {
  if (!HasExponentRange(state)) return std::nullopt;
  const std::optional<ValueRange> first = MagnitudesOf(state.args.front(), stats);
  const std::optional<ValueRange> second = MagnitudesOf(state.args.back(), stats);
  if (!first || !second || first->least > first->greatest || second->least > second->greatest) {
    return std::nullopt;
  }
  const auto term = [](Int128 a, Int128 b) {
    return Outlier{0, static_cast<int64_t>(a), static_cast<int64_t>(b)};
  };
  const ExponentRange range = NarrowestExponents(state.kind, term(first->least, second->least),
                                                 term(first->greatest, second->greatest));
  if (range.digits > DefaultExponents(state.kind).digits + kMostExtraDigits) return std::nullopt;
  return range;
}

void AppendChunkRows(const Source& source, RowRange rows, std::vector<ChunkRows>& parts) {
  for (uint64_t next = rows.first; next < rows.end();) {
    const SourceChunk& chunk = ChunkOf(source.chunks, next);
    const uint64_t count = std::min(rows.end(), chunk.first_row + chunk.rows) - next;
    parts.push_back(
        {&chunk, static_cast<uint32_t>(next - chunk.first_row), static_cast<uint32_t>(count)});
    next += count;
  }
}

}  // namespace

ScanStats StatsOf(const Query& query, const Stage& stage, const ScanInputs& inputs, RowRange rows) {
  const Int128 first_position = Int128{query.source.first_position} + rows.first;
  ScanStats stats{.rows = std::min(rows.count, kMaxRowsPerTable),
                  .positions = {first_position, first_position + rows.count - 1}};
  for (const int column : query.plan().columns) {
    stats.columns.push_back(query.source.columns[column].stats);
  }
  for (const State& state : stage.states)
    stats.exponents.push_back(MeasuredExponents(state, stats));
  const DomainTexts texts(inputs, query.plan().columns, query.source);
  for (int domain = 0; domain < std::ssize(inputs.domains); ++domain) {
    stats.text_counts.push_back(texts.MostTextsOf(domain));
  }
  return stats;
}

void Scan::Reset(const Query& query, size_t stage, size_t max_block_bytes, uint64_t rows) {
  query_ = &query;
  stage_ = stage;
  max_block_bytes_ = max_block_bytes;
  form_ = &FormForRows(query, rows);
  prepared_ = &form_->scans[stage];
  program_ = &prepared_->program;
  fitted_.reset();
  values_.Clear();
  expected_rows_ = kAnyRows;
  expected_groups_ =
      std::max(prepared_->expected_groups.load(std::memory_order_relaxed), kFewestExpectedGroups);
}

bool Scan::Fold() {
  if (form_->folded == nullptr) return false;
  form_ = form_->folded.get();
  prepared_ = &form_->scans.front();
  program_ = &prepared_->program;
  return true;
}

void Scan::Reset(const Query& query, const PreparedScan& prepared, const Program& program,
                 size_t max_block_bytes) {
  Reset(query, 0, max_block_bytes);
  prepared_ = &prepared;
  program_ = &program;
}

Scan::Fitted& Scan::fitted() {
  if (fitted_ == nullptr) {
    fitted_ = std::make_unique<Fitted>();
    fitted_->stats.exponents.resize(stage().states.size());
    fitted_->widened.resize(stage().states.size());
  }
  return *fitted_;
}

absl::Status Scan::BindOwnRows(size_t first_call, size_t count) {
  if (!inputs().has_text || !inputs().has_tables()) return Bind(first_call, count);
  std::vector<ChunkRows> rows;
  for (size_t call = first_call; call < first_call + count; ++call) {
    if (call > first_call && query_->RangeOf(call) == query_->RangeOf(call - 1)) continue;
    AppendChunkRows(query_->source, query_->RangeOf(call), rows);
  }
  return values_.Bind(*query_, inputs(), first_call, count, rows);
}

absl::StatusOr<std::vector<RowRange>> Scan::BindAndFit(size_t call, RowRange rows,
                                                       const std::optional<Cutoff>& cutoff) {
  // Which rows are read depends on no table, so it is known before any is made.
  values_.Unbind();
  RETURN_IF_ERROR(FitTo(rows, /*keeps_values=*/false, cutoff));
  std::vector<RowRange> ranges = RowsToRead(call, rows);
  std::vector<ChunkRows> parts;
  for (const RowRange& range : ranges) AppendChunkRows(query_->source, range, parts);
  ExpectRows(parts);
  RETURN_IF_ERROR(values_.Bind(*query_, inputs(), call, 1, parts, /*is_large=*/true));
  const auto is_made_by_host = [](const TextDomain& domain) { return !domain.column; };
  if (std::ranges::any_of(inputs().domains, is_made_by_host)) {
    RETURN_IF_ERROR(FitTo(rows, /*keeps_values=*/true, cutoff));
  }
  return ranges;
}

absl::Status Scan::FitTo(RowRange rows, bool keeps_values, const std::optional<Cutoff>& cutoff) {
  ScanStats& stats = fitted().stats = StatsOf(*query_, stage(), inputs(), rows);
  stats.collections = form_->collections;
  stats.collects_later = true;
  for (size_t domain = 0; keeps_values && domain < stats.text_counts.size(); ++domain) {
    stats.text_counts[domain] = std::ssize(values_.texts()[domain].list);
  }
  std::vector<Expr>& filters = fitted_->cutoff_filters;
  filters = cutoff ? CutoffFilters(query_->plan(), inputs(), stats, *cutoff) : std::vector<Expr>();
  if (filters.empty()) return Recompile();
  // Few rows will pass, and this way all steps have the same code, and so one specialised kernel.
  stats.positions = ScanStats().positions;
  if (Recompile().ok()) return absl::OkStatus();
  filters.clear();  // they took the scan past a kernel's limits
  return Recompile();
}

absl::Status Scan::Recompile() {
  auto& [stats, widened, cutoff_filters, program] = *fitted_;
  for (size_t state = 0; state < widened.size(); ++state) {
    if (widened[state]) stats.exponents[state] = widened[state];
  }
  std::optional<Stage> narrowed;
  if (!cutoff_filters.empty()) {
    std::ranges::copy(cutoff_filters, std::back_inserter(narrowed.emplace(stage()).filters));
  }
  ASSIGN_OR_RETURN(program, Compile(narrowed ? *narrowed : stage(), inputs(), stats));
  program_ = &program;
  return absl::OkStatus();
}

absl::StatusOr<Program> Scan::CompileForFusing() const {
  ScanStats stats = fitted_->stats;
  stats.shares_rows = true;
  return Compile(stage(), inputs(), stats);
}

void Scan::FindRows(std::span<const kernels::Cell> cells, RowRange within,
                    std::vector<ChunkRows>& found, std::vector<IndexPointer>* indexes) const {
  engine::FindRows(program().zone_filter, query_->plan().columns, query_->source, cells, within,
                   found, indexes);
}

std::vector<RowRange> Scan::RowsToRead(size_t call, RowRange rows) {
  std::vector<ChunkRows> found;
  FindRows(CellsOf(call, program()), rows, found);
  RowUnion all;
  all.Add(found);
  return std::move(all).Ranges();
}

void Scan::ExpectRows(std::span<const ChunkRows> rows) {
  if (inputs().has_text) expected_rows_ = CountOf(rows);
}

bool Scan::MaySendTable(size_t input) const {
  const Input& loaded = inputs().inputs[input];
  if (loaded.is_of_side()) return !query_->joins->TableOf(loaded).cells.empty();
  return HasLookup(loaded) && !values_.IsPooled(input) &&
         !DomainTexts(inputs(), query_->plan().columns, query_->source).Starts(loaded);
}

size_t Scan::LookupWords() const {
  size_t words = 0;
  for (size_t input = 0; input < inputs().inputs.size(); ++input) {
    if (!MaySendTable(input)) continue;
    const Input& loaded = inputs().inputs[input];
    if (loaded.is_of_side()) {
      words += PaddedWords(query_->joins->TableOf(loaded).cells.size());
      continue;
    }
    const size_t entries = query_->DictionaryOf(loaded.column).entries().size();
    const bool is_sparse = IsSparse(expected_rows_, entries);
    words += PaddedWords(CellsOfTable(is_sparse ? expected_rows_ : entries, is_sparse));
  }
  return words;
}

bool Scan::HasSparseLookups(size_t call, RowRange rows) {
  size_t entries = 0;
  for (size_t input = 0; input < inputs().inputs.size(); ++input) {
    if (!MaySendTable(input) || inputs().inputs[input].is_of_side()) continue;
    const Dictionary& dictionary = query_->DictionaryOf(inputs().inputs[input].column);
    entries = std::max(entries, dictionary.entries().size());
  }
  if (!IsSparse(0, entries)) return false;
  uint64_t count = 0;
  for (const RowRange& range : RowsToRead(call, rows)) count += range.count;
  return IsSparse(count, entries);
}

bool Scan::LookupsFitBlock() const {
  return !inputs().has_text ||
         LookupWords() * kWordBytes * plan().scan_count <= max_block_bytes_ / 4;
}

bool Scan::LookupsAreWorthLeasing(uint64_t rows) const {
  // On the host, a row costs several times what copying a cell does.
  const size_t words = LookupWords();
  return words >= kMinLeasedWords && rows >= words / kWordsOf<kernels::Cell> / 4;
}

TableShape Scan::TableFor(uint64_t rows, uint64_t groups) const {
  if (program().layout.key_words == 0) return {};
  const uint64_t capacity =
      std::max(2 * std::min(groups, rows * program().entries_per_row), kMinCapacity);
  const uint64_t key_space = program().key_space;
  const bool is_dense = key_space > 0 && key_space <= std::max(2 * capacity, kAlwaysDenseKeys);
  return {is_dense ? key_space : capacity, is_dense};
}

absl::StatusOr<Scan::Fault> Scan::Recover(const ScanReports& reports) {
  if (reports.table_is_full()) {
    expected_groups_ = std::min(expected_groups_ * kTableGrowth, kMostExpectedGroups);
    prepared_->expected_groups.store(expected_groups_, std::memory_order_relaxed);
    return Fault::kTableFull;
  }
  if (!reports.lost_outliers()) return Fault::kNone;
  // The recorded outliers are a sample of the lost ones.
  std::vector<uint64_t> sample;
  reports.AppendOutliers(sample);
  RETURN_IF_ERROR(WidenExponents(sample));
  return Fault::kOutliersLost;
}

absl::Status Scan::WidenExponents(std::span<const uint64_t> outliers) {
  std::vector<std::optional<ExponentRange>>& widened = fitted().widened;
  const std::vector<State>& states = stage().states;
  for (size_t state = 0; outliers.empty() && state < states.size(); ++state) {
    widened[state] = FullExponents(states[state].kind);
  }
  const size_t key_words = program().layout.key_words;
  for (size_t at = key_words; at < outliers.size(); at += OutlierWords(key_words)) {
    Outlier outlier{};
    std::memcpy(&outlier, &outliers[at], sizeof outlier);
    const StateKind kind = states[outlier.state].kind;
    std::optional<ExponentRange>& range = widened[outlier.state];
    range = Widened(range.value_or(DefaultExponents(kind)), kind, outlier);
  }
  return Recompile();
}

}  // namespace gpuagg::engine
