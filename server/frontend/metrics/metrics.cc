#include "server/frontend/metrics/metrics.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>
#include <unistd.h>

#include <algorithm>
#include <exception>
#include <fstream>
#include <limits>
#include <utility>
#include <vector>

#include "proto/credentials.h"
#include "server/base/counters.h"
#include "server/base/status.h"
#include "server/frontend/address.h"

namespace gpuagg::engine {
namespace {

using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

constexpr double kNanosecondsPerSecond = 1e9;

// The answer to one scrape.
class Page {
 public:
  void Counter(const char* name, const char* help, double value, Labels labels = {}) {
    Add(name, help, MetricType::Counter, std::move(labels)).counter.value = value;
  }
  void Gauge(const char* name, const char* help, double value, Labels labels = {}) {
    Add(name, help, MetricType::Gauge, std::move(labels)).gauge.value = value;
  }

  // Sums a histogram over the threads, and divides its values by `divisor`.
  template <typename Counts>
  void Histogram(const char* name, const char* help, Counts Counters::*state, double divisor) {
    auto& histogram = Add(name, help, MetricType::Histogram, {}).histogram;
    histogram.bucket.resize(std::tuple_size_v<decltype(Counts::buckets)>);
    uint64_t sum = 0;
    Counters::ForEach([&](const Counters& counters) {
      uint64_t count = 0;
      for (size_t i = 0; i < histogram.bucket.size(); ++i) {
        count += (counters.*state).buckets[i].value();
        histogram.bucket[i].cumulative_count += count;
      }
      sum += (counters.*state).sum.value();
    });
    for (size_t i = 0; i < histogram.bucket.size(); ++i) {
      histogram.bucket[i].upper_bound = Counts::BoundOf(i) / divisor;
    }
    histogram.bucket.back().upper_bound = std::numeric_limits<double>::infinity();
    histogram.sample_count = histogram.bucket.back().cumulative_count;
    histogram.sample_sum = sum / divisor;
  }

  std::vector<prometheus::MetricFamily> Take() { return std::move(families_); }

 private:
  prometheus::ClientMetric& Add(const char* name, const char* help, MetricType type,
                                Labels labels) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) family = families_.insert(family, {name, help, type});
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    metric.label = std::move(labels);
    return metric;
  }

  std::vector<prometheus::MetricFamily> families_;
};

std::string NameOfCode(size_t code) {
  return absl::StatusCodeToString(static_cast<absl::StatusCode>(code));
}

void AddCounts(Page& page) {
  Counters total;
  Counters::ForEach([&](const Counters& counters) {
    for (size_t code = 0; code < Counters::kCodes; ++code) {
      total.requests[code].Add(counters.requests[code].value());
      for (size_t method = 0; method < Counters::kMethods.size(); ++method) {
        total.rpcs[method][code].Add(counters.rpcs[method][code].value());
      }
    }
    total.received_bytes.Add(counters.received_bytes.value());
    total.sent_bytes.Add(counters.sent_bytes.value());
  });
  for (size_t code = 0; code < Counters::kCodes; ++code) {
    page.Counter("gpuagg_requests_total", "Aggregate requests answered, by status.",
                 total.requests[code].value(), {{"code", NameOfCode(code)}});
    for (size_t method = 0; method < Counters::kMethods.size(); ++method) {
      const uint64_t count = total.rpcs[method][code].value();
      if (count == 0 && code != 0) continue;
      page.Counter(
          "gpuagg_rpcs_total", "gRPC calls ended, by method and status.", count,
          {{"method", std::string(Counters::kMethods[method])}, {"code", NameOfCode(code)}});
    }
  }
  page.Counter("gpuagg_received_bytes_total", "Messages of aggregates and puts, received.",
               total.received_bytes.value());
  page.Counter("gpuagg_sent_bytes_total", "Messages of aggregates and puts, sent.",
               total.sent_bytes.value());
}

void AddHistograms(Page& page) {
  page.Histogram("gpuagg_requests_per_launch", "Requests that shared a launch.",
                 &Counters::requests_per_launch, 1);
  page.Histogram("gpuagg_request_queue_seconds", "A request's wait for its launches.",
                 &Counters::queue_time, kNanosecondsPerSecond);
  page.Histogram("gpuagg_request_kernel_seconds", "Kernel time of a request's launches.",
                 &Counters::kernel_time, kNanosecondsPerSecond);
  page.Histogram("gpuagg_request_seconds", "From reading a request to having its answer.",
                 &Counters::total_time, kNanosecondsPerSecond);
}

void AddMemory(const Engine& engine, Page& page) {
  page.Gauge("gpuagg_queued_bytes", "Admitted requests.", engine.queue.held());
  page.Gauge("gpuagg_max_queued_bytes", "The limit on admitted requests.",
             engine.limits.max_queued_bytes);
  page.Gauge("gpuagg_working_bytes", "Groups and unsent results.", engine.working_memory.held());
  page.Gauge("gpuagg_max_working_bytes", "The limit on groups and unsent results.",
             engine.limits.max_working_bytes);
  page.Gauge("gpuagg_streams", "gRPC calls under way.", engine.sessions.count());
  page.Gauge("gpuagg_max_streams", "The limit on gRPC calls under way.", engine.limits.max_streams);
  page.Gauge("gpuagg_table_bytes", "Resident tables on the host.", engine.tables.host_bytes());
  page.Gauge("gpuagg_max_table_bytes", "The limit on resident tables.",
             engine.limits.max_table_bytes);
  page.Gauge("gpuagg_pool_bytes", "Resident tables on the devices.", engine.tables.pool_bytes());
  page.Gauge("gpuagg_max_pool_bytes", "The devices' room for resident tables.",
             engine.tables.max_pool_bytes());
  uint64_t pages = 0;
  uint64_t resident_pages = 0;
  if (std::ifstream("/proc/self/statm") >> pages >> resident_pages) {
    page.Gauge("process_resident_memory_bytes", "The process's memory in RAM.",
               resident_pages * sysconf(_SC_PAGESIZE));
  }
}

void AddDevice(const DeviceState& state, const std::string& number, Page& page) {
  const DeviceInfo& info = state.info;
  const Labels device = {{"device", number}};
  page.Gauge(
      "gpuagg_device_info", "What each device is.", 1,
      {device[0], {"name", info.name}, {"kind", info.kind}, {"memory_mode", info.memory_mode}});
  const bool is_hung = state.hung_launches > 0;
  const bool serves = !is_hung && state.state == DeviceState::State::kServing;
  for (const auto& [state, holds] :
       {std::pair{"serving", serves}, {"set_aside", !serves && !is_hung}, {"hung", is_hung}}) {
    page.Gauge("gpuagg_device_state", "1 for the state that a device is in.", holds,
               {device[0], {"state", state}});
  }
  page.Counter("gpuagg_device_failures_total", "Times set aside.", state.failures, device);
  page.Counter("gpuagg_device_launches_total", "Launches.", state.launches, device);
  page.Counter("gpuagg_device_kernel_seconds_total", "Time in kernels.",
               state.kernel_nanoseconds / kNanosecondsPerSecond, device);
  page.Counter("gpuagg_device_busy_seconds_total", "Time with a launch under way.",
               state.busy_nanoseconds / kNanosecondsPerSecond, device);
  page.Gauge("gpuagg_device_outstanding_requests", "Running, or waiting for this device alone.",
             state.outstanding_requests, device);
  page.Gauge("gpuagg_device_memory_bytes", "All its memory.", info.memory_bytes, device);
}

class Collector final : public prometheus::Collectable {
 public:
  explicit Collector(Engine& engine) : engine_(engine) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    Page page;
    AddCounts(page);
    page.Counter("gpuagg_calls_total", "Calls in the requests.", engine_.calls);
    AddHistograms(page);
    AddMemory(engine_, page);
    // Numbered by place, since the parts of a split device share an index.
    int number = 0;
    for (const DeviceState& state : engine_.scheduler.devices().all()) {
      AddDevice(state, std::to_string(number++), page);
    }
    return page.Take();
  }

 private:
  Engine& engine_;
};

class HttpServer final : public MetricsServer {
 public:
  // The time-out keeps a silent connection from holding a thread for long.
  HttpServer(const std::string& address, Engine& engine)
      : collector_(std::make_shared<Collector>(engine)),
        exposer_(std::vector<std::string>{"listening_ports", address, "num_threads", "4",
                                          "request_timeout_ms", "2000"}) {
    exposer_.RegisterCollectable(collector_);
  }

  int port() const override { return exposer_.GetListeningPorts().front(); }

 private:
  const std::shared_ptr<Collector> collector_;
  prometheus::Exposer exposer_;
};

}  // namespace

absl::Status CheckMetricsAddress(const std::string& address, bool is_insecure) {
  RETURN_IF_ERROR(CheckFree(address));
  if (is_insecure || credentials::IsLoopback(address)) return absl::OkStatus();
  return absl::FailedPreconditionError("metrics have no TLS or authentication, and " + address +
                                       " is beyond loopback; serve them on 127.0.0.1 behind a "
                                       "proxy that has both, or else give --insecure");
}

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(const std::string& address,
                                                                    Engine& engine) {
  RETURN_IF_ERROR(CheckFree(address));
  try {
    return std::make_unique<HttpServer>(address, engine);
  } catch (const std::exception&) {
    return absl::UnavailableError("cannot serve metrics on " + address +
                                  ": it is not a HOST:PORT open to this user and machine");
  }
}

}  // namespace gpuagg::engine
