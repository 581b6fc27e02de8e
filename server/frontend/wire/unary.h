#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "server/engine/engine.h"

namespace gpuagg::engine {

// Serves the methods that have one request and one reply, on the caller's thread. Thread-safe.
class UnaryMethods {
 public:
  explicit UnaryMethods(Engine& engine);
  ~UnaryMethods();

  // Takes and gives serialized messages.
  absl::Status Aggregate(absl::string_view request, std::function<absl::Status()> interruption,
                         std::string& reply, const table::Owner& owner = {});
  absl::Status Describe(const v1::DescribeRequest& request, v1::DescribeReply& reply,
                        const table::Owner& owner = {},
                        const std::function<absl::Status()>& interruption = {});

 private:
  // Kept between requests, so that a small one finds its plan and its memory ready.
  struct Workspace;

  std::unique_ptr<Workspace> TakeWorkspace();
  absl::Status Run(absl::string_view request, std::function<absl::Status()> interruption,
                   Workspace& workspace, std::string& reply);

  Engine& engine_;
  absl::Mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> spare_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
