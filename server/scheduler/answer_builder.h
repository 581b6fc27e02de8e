#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "server/core/entries.h"
#include "server/core/limits.h"
#include "server/core/working_memory.h"
#include "server/result/accumulator.h"
#include "server/scheduler/query.h"

namespace gpuagg::engine {

// Collects the results of a query's calls, in order. It keeps its memory over Reset().
class AnswerBuilder {
 public:
  explicit AnswerBuilder(WorkingMemory* memory) : claim_(memory) {}

  void Reset(const Query& query, const Limits& limits);
  // Empties an answer that has been sent, and passes its memory on to later ones.
  void Recycle();

  // For the accumulators that work for this answer.
  Claim& claim() { return claim_; }
  bool is_large() const { return !claim_.is_empty(); }

  // How many calls are answered; so also the next one's index.
  size_t calls_done() const { return calls_done_; }

  // Each of these answers the next call, or calls.
  void AddResult(Accumulator& accumulator);
  // An error that is not the call's own, such as a timeout, ends the query instead.
  void AddError(absl::Status error);
  // Returns how many it answered: see FinishPlainCalls().
  size_t AddPlainCalls(const Entries& entries);

  // Ends the query: no further call will be answered.
  void Fail(absl::Status error) { status_ = std::move(error); }
  bool is_done() const { return !status_.ok() || calls_done_ == query_->call_count; }

  // That of the query as a whole.
  const absl::Status& status() const { return status_; }
  Answer& answer() { return answer_; }

 private:
  size_t item_count() const;
  void EndCalls(size_t calls, size_t items_each);

  const Query* query_ = nullptr;
  const Limits* limits_ = nullptr;
  Claim claim_;
  Answer answer_;
  absl::Status status_;
  size_t calls_done_ = 0;
  size_t partial_bytes_ = 0;
  bool has_one_item_a_call_ = true;
};

}  // namespace gpuagg::engine
