#include "server/scheduler/device_pass.h"

#include <algorithm>
#include <array>
#include <utility>

#include "server/core/out_of_memory.h"
#include "server/core/status.h"
#include "server/scheduler/awaited_job.h"
#include "server/scheduler/piece_cutter.h"

namespace gpuagg::engine {
namespace {

class Pass {
 public:
  Pass(Scheduler& scheduler, std::vector<Crew> crews, Share& share,
       absl::FunctionRef<void(Rider&)> release)
      : scheduler_(scheduler),
        crews_(std::move(crews)),
        share_(share),
        release_(release),
        table_(crews_[0].plan().query->table),
        source_(crews_[0].plan().query->source) {
    ForEachRider([this](Rider& rider) {
      nanoseconds_per_row_ += rider.plan->prepared().work_per_row / share_.member().speed;
    });
  }

  void Run() {
    const absl::Status status = CatchOutOfMemory([this] { return RunPieces(); });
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

  // Two pieces are under way at a time. A rider's memory is in both, so it leaves between them.
  absl::Status RunPieces() {
    size_t started = 0;
    size_t finished = 0;
    while (true) {
      const bool has_leavers = FindLeavers();
      if (has_leavers && started == finished) ReleaseLeavers();
      if (started == finished && (crews_.empty() || cutter_.is_done())) return absl::OkStatus();
      if (started == finished ||
          (!has_leavers && !cutter_.is_done() && started - finished < pieces_.size())) {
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
    job.scan = this;
    job.needs = share_.needs;
    size_t riders = 0;
    uint64_t row_cost = 0;
    for (const Crew& crew : crews_) {
      row_cost += crew.row_cost();
      load.Add(crew, max_bytes);
      riders += crew.riders.size();
      for (size_t i = 0; i < crew.riders.size(); ++i) {
        job.requests += i == 0 || crew.riders[i]->plan != crew.riders[i - 1]->plan ? 1 : 0;
      }
    }
    const DeviceInfo& device = share_.member().info;
    const size_t segments = load.cost.SegmentsThatFit(
        std::max<size_t>(device.parallel_segments / (device.runs_teams ? crews_.size() : 1), 1),
        device.runs_teams ? 1 : load.report_bytes, max_bytes);
    RETURN_IF_ERROR(
        cutter_.CutNext({load.cost.rows, load.cost.BytesLeftForRows(segments, max_bytes), segments,
                         row_cost, nanoseconds_per_row_}));
    piece.rows = cutter_.rows();
    job.rows = piece.rows * riders;
    job.cost = piece.rows * row_cost;
    piece.reports = device.runs_teams ? 1 : cutter_.segments().size();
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
        *plan.query, plan.prepared().inputs, program, plan.values, cutter_.row_map(),
        {plan.capacity(), program.layout.key_words > 0}, scheduler_.max_block_bytes(), block);
    task.set_count = static_cast<uint32_t>(crew.riders.size());
    task.constant_words_per_set = program.cells.size() * kWordsOf<kernels::Cell>;
    task.constants = block.Reserve(0);
    for (const Rider* rider : crew.riders) {
      block.Append<kernels::Cell>(task.set_count > 1 ? rider->cells_shared : rider->cells_alone);
    }
    if (reports < cutter_.segments().size()) task.flags |= kernels::kSharesReports;
    ReserveReports(task, plan.values, 0, reports * task.set_count,
                   reports > 1 ? crew.gap_words() : 0, block);
    block.AddTask(task, cutter_.segments(), crew.row_cost());
    return task;
  }

  absl::Status FinishPiece(Piece& piece) {
    RETURN_IF_ERROR(piece.job.Wait());
    const Job& job = piece.job.job();
    share_.kernel_nanoseconds += job.execution.kernel_nanoseconds;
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
        rider.Merge(report.entries(crew.program(), rider.plan->values).words);
      }
    }
    nanoseconds_per_row_ =
        static_cast<double>(job.execution.kernel_nanoseconds) / static_cast<double>(piece.rows);
    ForEachRider([&](Rider& rider) {
      rider.execution.Add(job.execution);
      rider.plan->prepared().work_per_row.store(
          share_.member().speed * nanoseconds_per_row_ / static_cast<double>(riders),
          std::memory_order_relaxed);
    });
    return absl::OkStatus();
  }

  Scheduler& scheduler_;
  std::vector<Crew> crews_;
  Share& share_;
  absl::FunctionRef<void(Rider&)> release_;
  // Its own, since any rider may leave.
  std::shared_ptr<const void> table_;
  Source source_;
  PieceCutter cutter_{source_, share_};
  std::array<Piece, 2> pieces_;
  double nanoseconds_per_row_ = 0;
  Clock::time_point next_question_;
};

}  // namespace

void RunDevicePass(Scheduler& scheduler, std::vector<Crew> crews, Share& share,
                   absl::FunctionRef<void(Rider&)> release) {
  Pass(scheduler, std::move(crews), share, release).Run();
}

}  // namespace gpuagg::engine
