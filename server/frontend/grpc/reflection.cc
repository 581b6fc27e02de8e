#include <grpc/grpc.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/server_interceptor.h>

#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"
#include "server/frontend/grpc/grpc_adapter.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kMaxStreams = 16;

struct Streams {
  absl::Mutex mutex;
  std::list<grpc_call*> oldest_first ABSL_GUARDED_BY(mutex);
};

// One open reflection stream. Past the limit a new one ends the oldest, so that streams which send
// nothing cannot shut others out.
class ReflectionStream final : public grpc::experimental::Interceptor {
 public:
  ReflectionStream(std::shared_ptr<Streams> streams, grpc::ServerContextBase& context)
      : streams_(std::move(streams)), context_(context) {}

  ~ReflectionStream() override {
    if (call_ == nullptr) return;
    {
      const absl::MutexLock lock(&streams_->mutex);
      streams_->oldest_first.remove(call_);
    }
    grpc_call_unref(call_);
  }

  void Intercept(grpc::experimental::InterceptorBatchMethods* methods) override {
    // The context has no grpc_call until this hook point.
    using enum grpc::experimental::InterceptionHookPoints;
    if (methods->QueryInterceptionHookPoint(POST_RECV_INITIAL_METADATA)) Enter();
    methods->Proceed();
  }

 private:
  void Enter() {
    call_ = context_.c_call();
    grpc_call_ref(call_);
    const absl::MutexLock lock(&streams_->mutex);
    std::list<grpc_call*>& calls = streams_->oldest_first;
    calls.push_back(call_);
    if (calls.size() <= kMaxStreams) return;
    grpc_call_cancel_with_status(calls.front(), GRPC_STATUS_UNAVAILABLE,
                                 "the server needed this reflection stream's place", nullptr);
    calls.pop_front();
  }

  const std::shared_ptr<Streams> streams_;
  grpc::ServerContextBase& context_;
  grpc_call* call_ = nullptr;
};

class Factory final : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* info) override {
    if (!absl::StartsWith(absl::NullSafeStringView(info->method()), "/grpc.reflection."))
      return nullptr;
    return new ReflectionStream(streams_, *info->server_context());
  }

 private:
  const std::shared_ptr<Streams> streams_ = std::make_shared<Streams>();
};

}  // namespace

void LimitReflection(grpc::ServerBuilder& builder) {
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> factories;
  factories.push_back(std::make_unique<Factory>());
  builder.experimental().SetInterceptorCreators(std::move(factories));
}

}  // namespace gpuagg::engine
