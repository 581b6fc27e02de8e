#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "server/base/limits.h"
#include "server/base/working_memory.h"
#include "server/exec/explain.h"
#include "server/exec/query.h"
#include "server/plan/entries.h"
#include "server/result/accumulator.h"

namespace gpuagg::engine {

// Collects the results of a query's calls, in order. It keeps its memory over Reset().
class AnswerBuilder {
 public:
  explicit AnswerBuilder(WorkingMemory* memory) : claim_(memory) {}

  // Starts an answer. It has failed already if the query is an EXPLAIN that cannot be answered.
  void Reset(const Query& query, const Limits& limits);
  // Empties an answer that has been sent, and passes its memory on to later ones.
  void Recycle();

  // The request's claim on the working memory.
  Claim& claim() { return claim_; }
  bool is_large() const { return !claim_.is_empty(); }

  // Null unless the query is an EXPLAIN, whose lines then take the place of the result.
  Explanation* explanation() { return explanation_.get(); }

  // How many calls are answered, which is also the index of the next.
  size_t calls_done() const { return calls_done_; }

  // Each of these answers the next call, or calls.
  void AddResult(Accumulator& accumulator);
  void AddRows(ResultPart rows);
  // An error that is not the call's own, such as a timeout, ends the query instead.
  void AddError(absl::Status error);
  // Returns how many it answered: see FinishPlainCalls().
  size_t AddPlainCalls(const Entries& entries);

  // Ends the query: no further call will be answered.
  void Fail(absl::Status error) { status_ = std::move(error); }
  bool is_done() const { return !status_.ok() || calls_done_ == query_->call_count; }

  // The status of the query as a whole.
  const absl::Status& status() const { return status_; }
  Answer& answer() { return answer_; }

 private:
  void EndCalls(size_t calls, size_t items_each);

  const Query* query_ = nullptr;
  const Limits* limits_ = nullptr;
  Claim claim_;
  Answer answer_;
  std::unique_ptr<Explanation> explanation_;
  absl::Status status_;
  size_t calls_done_ = 0;
  size_t partial_bytes_ = 0;
  bool has_one_item_a_call_ = true;
};

}  // namespace gpuagg::engine
