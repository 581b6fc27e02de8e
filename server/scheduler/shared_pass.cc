#include "server/scheduler/shared_pass.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "server/core/status.h"
#include "server/scheduler/awaited_job.h"
#include "server/scheduler/piece_cutter.h"
#include "server/scheduler/scan_facts.h"
#include "server/scheduler/scan_task.h"

namespace gpuagg::engine {
namespace {

// A task's tables should leave a team's cache room for several copies of each.
constexpr size_t kMaxWordsPerCrew = 640;
constexpr size_t kMaxRidersPerCrew = 32;

// Riders that one task serves.
struct Crew {
  std::vector<Rider*> riders;

  const RiderPlan& plan() const { return *riders[0]->plan; }
  const Program& program() const { return riders.size() > 1 ? plan().shared : plan().alone; }
  size_t report_bytes() const {
    return riders.size() * ReportWords(program(), plan().capacity(), 0) * kWordBytes;
  }
};

std::vector<Crew> FormCrews(std::span<Rider* const> riders, size_t max_block_bytes) {
  std::vector<Crew> crews;
  for (Rider* rider : riders) {
    const size_t bytes =
        rider->cells_shared.size() * sizeof(kernels::Cell) + rider->table.size() * kWordBytes;
    const size_t most = std::min(
        {kMaxRidersPerCrew, kMaxWordsPerCrew / rider->table.size(), max_block_bytes / 8 / bytes});
    const auto crew = std::find_if(crews.rbegin(), crews.rend(), [&](const Crew& other) {
      return other.riders.size() < most && other.riders[0]->SharesTaskWith(*rider);
    });
    (crew == crews.rend() ? crews.emplace_back() : *crew).riders.push_back(rider);
  }
  return crews;
}

// What the crews take of a block.
struct Load {
  ScanCost cost;
  size_t report_bytes = 0;  // for each segment

  void Add(const Crew& crew, size_t max_block_bytes) {
    cost.Add(*crew.plan().query, crew.plan().prepared().inputs, crew.program(), max_block_bytes);
    cost.constant_bytes +=
        (crew.riders.size() - 1) * crew.program().cells.size() * sizeof(kernels::Cell);
    report_bytes += crew.report_bytes();
  }
  size_t fixed_bytes() const {
    return cost.fixed_bytes + cost.constant_bytes + cost.rows.bytes_per_slice;
  }
};

void MergeTable(const Program& program, const uint64_t* words, std::vector<uint64_t>& table) {
  const auto* merges = reinterpret_cast<const uint8_t*>(&program.code[program.merges_word]);
  const size_t entry_words = program.layout.words;
  for (size_t entry = 0; entry < table.size(); entry += entry_words) {
    for (size_t word = 0; word < entry_words; ++word) {
      table[entry + word] = kernels::merged(merges[word], table[entry + word], words[entry + word]);
    }
  }
}

class Pass {
 public:
  Pass(Scheduler& scheduler, std::vector<Crew> crews, absl::FunctionRef<void(Rider&)> release)
      : scheduler_(scheduler), crews_(std::move(crews)), release_(release) {
    const RiderPlan& plan = crews_[0].plan();
    table_ = plan.query->table;
    source_ = plan.query->source;
    cutter_.emplace(source_, WantedRows(source_, plan.rows, [this](const SourceChunk& chunk) {
                      return IsWanted(chunk);
                    }));
    ForEachRider([this](Rider& rider) {
      nanoseconds_per_row_ += rider.plan->prepared().nanoseconds_per_row;
    });
  }

  void Run() {
    const absl::Status status = RunPieces();
    for (Piece& piece : pieces_) piece.job.Wait().IgnoreError();
    ForEachRider([&](Rider& rider) {
      rider.status.Update(status);
      release_(rider);
    });
  }

 private:
  struct Piece {
    AwaitedJob job;
    std::vector<kernels::Task> tasks;  // as crews_
    size_t reports = 0;                // of each rider
    uint64_t rows = 0;
  };

  template <typename Visit>
  void ForEachRider(Visit visit) {
    for (const Crew& crew : crews_) {
      for (Rider* rider : crew.riders) visit(*rider);
    }
  }

  bool IsWanted(const SourceChunk& chunk) const {
    return std::ranges::any_of(crews_, [&](const Crew& crew) {
      return std::ranges::any_of(crew.riders, [&](const Rider* rider) {
        return MayPass(chunk, rider->plan->query->plan(), rider->plan->alone, rider->cells_alone);
      });
    });
  }

  // Two pieces are under way at a time. A rider's memory is in both, so it leaves between them.
  absl::Status RunPieces() {
    size_t started = 0;
    size_t finished = 0;
    while (true) {
      const bool has_leavers = FindLeavers();
      if (has_leavers && started == finished) ReleaseLeavers();
      if (started == finished && (crews_.empty() || cutter_->is_done())) return absl::OkStatus();
      if (started == finished ||
          (!has_leavers && !cutter_->is_done() && started - finished < pieces_.size())) {
        RETURN_IF_ERROR(StartPiece(pieces_[started++ % pieces_.size()]));
      } else {
        RETURN_IF_ERROR(FinishPiece(pieces_[finished++ % pieces_.size()]));
      }
    }
  }

  static bool Leaves(const Rider& rider) { return !rider.status.ok() || rider.has_outliers; }

  bool FindLeavers() {
    // Asking is not free, and a millisecond more hurts nobody.
    const bool asks = Clock::now() > next_question_;
    if (asks) next_question_ = Clock::now() + std::chrono::milliseconds(5);
    bool has_leavers = false;
    ForEachRider([&](Rider& rider) {
      if (asks) rider.status.Update(rider.plan->query->CheckInterruption());
      has_leavers |= Leaves(rider);
    });
    return has_leavers;
  }

  void ReleaseLeavers() {
    for (Crew& crew : crews_) {
      const auto leavers =
          std::ranges::partition(crew.riders, [](Rider* rider) { return !Leaves(*rider); });
      for (Rider* rider : leavers) release_(*rider);
      crew.riders.erase(leavers.begin(), leavers.end());
    }
    std::erase_if(crews_, [](const Crew& crew) { return crew.riders.empty(); });
  }

  absl::Status StartPiece(Piece& piece) {
    const size_t max_bytes = scheduler_.max_block_bytes();
    Load load;
    Job& job = piece.job.Begin();
    job.requests = 0;
    job.needs.pool = UsesPool(source_);
    for (const Crew& crew : crews_) {
      load.Add(crew, max_bytes);
      job.needs.fp64 |= crew.program().needs_fp64;
      for (size_t i = 0; i < crew.riders.size(); ++i) {
        job.requests += i == 0 || crew.riders[i]->plan != crew.riders[i - 1]->plan ? 1 : 0;
      }
    }
    const DeviceInfo& device = scheduler_.WidestDevice(job.needs);
    job.needs.device = &device;
    const size_t segments = load.cost.SegmentsThatFit(
        std::max<size_t>(device.parallel_segments / (device.runs_teams ? crews_.size() : 1), 1),
        device.runs_teams ? 1 : load.report_bytes, max_bytes);
    RETURN_IF_ERROR(
        cutter_->CutNext(device, {load.cost.rows, load.cost.BytesLeftForRows(segments, max_bytes),
                                  segments, nanoseconds_per_row_}));
    piece.rows = cutter_->rows();
    piece.reports = device.runs_teams ? 1 : cutter_->segments().size();
    piece.tasks.clear();
    job.block.ShareGatheredBytes();
    for (const Crew& crew : crews_)
      piece.tasks.push_back(WriteTask(crew, piece.reports, job.block));
    job.cost_nanoseconds =
        static_cast<uint64_t>(nanoseconds_per_row_ * static_cast<double>(piece.rows));
    piece.job.Submit(scheduler_);
    return absl::OkStatus();
  }

  kernels::Task WriteTask(const Crew& crew, size_t reports, Block& block) const {
    const RiderPlan& plan = crew.plan();
    const Program& program = crew.program();
    kernels::Task task = WriteScan(
        *plan.query, plan.prepared().inputs, program, plan.values, cutter_->row_map(),
        {plan.capacity(), program.layout.key_words > 0}, scheduler_.max_block_bytes(), block);
    task.set_count = static_cast<uint32_t>(crew.riders.size());
    task.constant_words_per_set = program.cells.size() * kWordsOf<kernels::Cell>;
    task.constants = block.Reserve(0);
    for (const Rider* rider : crew.riders) {
      block.Append<kernels::Cell>(task.set_count > 1 ? rider->cells_shared : rider->cells_alone);
    }
    if (reports < cutter_->segments().size()) task.flags |= kernels::kSharesReports;
    ReserveReports(task, plan.values, 0, reports * task.set_count, block);
    block.AddTask(task, cutter_->segments());
    return task;
  }

  absl::Status FinishPiece(Piece& piece) {
    RETURN_IF_ERROR(piece.job.Wait());
    const Job& job = piece.job.job();
    size_t riders = 0;
    for (size_t index = 0; index < crews_.size(); ++index) {
      const Crew& crew = crews_[index];
      riders += crew.riders.size();
      for (size_t at = 0; at < piece.reports * crew.riders.size(); ++at) {
        Rider& rider = *crew.riders[at % crew.riders.size()];
        const ScanReport report(job.block, piece.tasks[index], at);
        if (!report.is_plain()) {
          rider.status.Update(report.RowErrors(rider.plan->values));
          rider.has_outliers |= report.lost_outliers();
        }
        MergeTable(crew.program(), report.entries(crew.program(), rider.plan->values).words,
                   rider.table);
      }
    }
    nanoseconds_per_row_ =
        static_cast<double>(job.execution.kernel_nanoseconds) / static_cast<double>(piece.rows);
    ForEachRider([&](Rider& rider) {
      rider.execution.Add(job.execution);
      rider.plan->prepared().nanoseconds_per_row.store(
          nanoseconds_per_row_ / static_cast<double>(riders), std::memory_order_relaxed);
    });
    return absl::OkStatus();
  }

  Scheduler& scheduler_;
  std::vector<Crew> crews_;
  absl::FunctionRef<void(Rider&)> release_;
  // Its own, since any rider may leave.
  std::shared_ptr<const void> table_;
  Source source_;
  std::optional<PieceCutter> cutter_;
  std::array<Piece, 2> pieces_;
  double nanoseconds_per_row_ = 0;
  Clock::time_point next_question_;
};

}  // namespace

void RunSharedPass(Scheduler& scheduler, std::span<Rider* const> riders,
                   absl::FunctionRef<void(Rider&)> release) {
  const size_t max_bytes = scheduler.max_block_bytes();
  std::vector<Crew> crews = FormCrews(riders, max_bytes);
  // Crews that would crowd the rows out of a block go in a pass of their own. So do those that need
  // fp64, if no device has it.
  while (!crews.empty()) {
    Load load;
    std::vector<Crew> taken;
    do {
      load.Add(crews.back(), max_bytes);
      const bool is_runnable = scheduler.CanMeet({.fp64 = crews.back().program().needs_fp64});
      const bool fits = std::max(load.fixed_bytes(), load.report_bytes) <= max_bytes / 2;
      if (!taken.empty() && !(fits && is_runnable)) break;
      taken.push_back(std::move(crews.back()));
      crews.pop_back();
      if (!is_runnable) break;
    } while (!crews.empty());
    Pass(scheduler, std::move(taken), release).Run();
  }
}

}  // namespace gpuagg::engine
