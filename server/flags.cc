#include "server/flags.h"

#include <CLI/CLI.hpp>
#include <cmath>
#include <cstdlib>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "server/base/system_memory.h"
#include "server/storage/catalog.h"

namespace gpuagg::engine {
namespace {

constexpr int kUsageError = 2;

template <typename Size>
void AddSize(CLI::App& app, const std::string& name, Size& bytes, size_t least, size_t most,
             const std::string& help) {
  app.add_option(name, bytes, help)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(least, most).description(""))
      ->type_name("BYTES");
}

template <typename Choice>
void AddChoice(CLI::App& app, const std::string& name, Choice& choice,
               const std::map<std::string, Choice>& choices, const std::string& help) {
  app.add_option_function<std::string>(
         name, [&choice, choices](const std::string& word) { choice = choices.at(word); }, help)
      ->check(CLI::IsMember(choices));
}

void AddSeconds(CLI::App& app, const std::string& name, absl::Duration& duration,
                const std::string& help) {
  app.add_option_function<double>(
         name, [&duration](double seconds) { duration = absl::Seconds(seconds); }, help)
      ->check(CLI::Range(0.01, 1e6).description(""))
      ->check([](const std::string& given) -> std::string {
        return std::isnan(std::strtod(given.c_str(), nullptr)) ? "it is not a number" : "";
      })
      ->type_name("SECONDS");
}

void AddServing(CLI::App& app, Flags& flags) {
  app.add_option("--listen", flags.listen, "HOST:PORT or unix:PATH")->capture_default_str();
  app.add_option("--metrics-listen", flags.metrics_listen,
                 "Serve /metrics, over plain HTTP; beyond loopback it needs --insecure")
      ->type_name("HOST:PORT");
  AddSeconds(app, "--shutdown-seconds", flags.server.shutdown_time,
             "After SIGTERM, go on answering what was accepted for at most this long [8]");
  app.add_flag("--small", flags.devices.is_small, "Take little memory, for one client's job");
  app.add_flag("--quiet", flags.quiet, "Log only errors");
}

void AddSecurity(CLI::App& app, SecurityFlags& security, mode_t& socket_mode) {
  app.option_defaults()->group("Security");
  const auto add_file = [&](const std::string& name, std::string& path, const std::string& help) {
    // An unset shell variable must not turn a protection off.
    const auto check = [](const std::string& given) -> std::string {
      return given.empty() ? "the file's name is empty" : "";
    };
    return app.add_option(name, path, help)->type_name("FILE")->check(check);
  };
  CLI::Option* cert = add_file("--tls-cert", security.tls_cert, "Serve TLS with this PEM chain");
  CLI::Option* key = add_file("--tls-key", security.tls_key, "The certificate's PEM key");
  cert->needs(key);
  key->needs(cert);
  add_file("--tls-client-ca", security.tls_client_ca,
           "Require a client certificate from one of these authorities")
      ->needs(cert);
  add_file("--token-file", security.token_file,
           "Require a bearer token; each line is TOKEN [read-only|read-write]");
  app.add_option_function<std::string>(
         "--socket-mode",
         [&socket_mode](const std::string& octal) { socket_mode = std::stoul(octal, nullptr, 8); },
         "Who may connect to a Unix socket: 600 (this user), 660 (and its group) or 666 (anyone) "
         "[600]")
      ->check(CLI::IsMember({"600", "660", "666", "0600", "0660", "0666"}).description(""))
      ->type_name("MODE");
  app.add_flag("--insecure", security.insecure,
               "Listen beyond loopback even without TLS or authentication");
}

void AddDevices(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Devices");
  DeviceOptions& devices = flags.devices;
  app.add_option("--devices", devices.selection,
                 "auto (every GPU, else the CPU), gpu, cpu, all, or INDEX,...");
  app.add_option("--sub-devices", devices.sub_devices,
                 "Split each device into this many equal parts")
      ->check(CLI::Range(1, 256).description(""));
  AddChoice(app, "--memory", devices.memory,
            {{"auto", MemoryMode::kAuto},
             {"svm", MemoryMode::kSvm},
             {"mapped", MemoryMode::kMapped},
             {"staged", MemoryMode::kStaged}},
            "How the host and a device share arenas");
  AddSize(app, "--arena-bytes", devices.arena_bytes, 16 * kKiB, kGiB,
          "The input, and the output, of one launch [up to 32M on a GPU, 16M on a CPU]");
  AddSize(app, "--group-buffer-bytes", devices.group_buffer_bytes, 4 * kKiB, 8 * kGiB,
          "Group tables on the device, for each queue [grows with the tables, up to 2G]");
  AddSize(app, "--pool-bytes", devices.pool_bytes, 0, 1024 * kGiB,
          "The most for tables on each device; the rest are streamed [up to half its memory]");
  app.add_option("--chunk-rows", flags.engine.chunk_rows,
                 "The most rows in a chunk of a resident table")
      ->check(CLI::Range(size_t{1}, table::Catalog::kMaxChunkRows).description(""))
      ->capture_default_str();
  AddSeconds(app, "--hang-seconds", flags.engine.watchdog.hang_time,
             "Give up a launch that takes longer, and set its device aside [30]");
  AddSeconds(app, "--retry-seconds", flags.engine.watchdog.retry_time,
             "The first pause before a failed device is tried again [1]");
  AddSeconds(
      app, "--restart-seconds", flags.engine.watchdog.restart_time,
      "Exit, to be restarted, if a launch that was given up still hangs after this long [60]");
  app.add_flag("--pin-threads", flags.pin_threads, "Bind each dispatcher thread to a core");
}

void AddLimits(CLI::App& app, Limits& limits, MemoryFlags& memory) {
  app.option_defaults()->group("Limits");
  const auto add_count = [&](const std::string& name, size_t& count, size_t most,
                             const std::string& help) {
    app.add_option(name, count, help)
        ->check(CLI::Range(size_t{1}, most).description(""))
        ->capture_default_str();
  };
  AddSize(app, "--max-message-bytes", limits.max_message_bytes, 64 * kKiB, kGiB,
          "One message [64M]");
  AddSize(app, "--max-sql-bytes", limits.max_sql_bytes, kKiB, 4 * kMiB, "One SQL text [256K]");
  add_count("--max-sql-depth", limits.max_sql_depth, 500, "Levels of nesting in SQL");
  add_count("--max-calls", limits.max_calls, size_t{1} << 26, "Calls in a request");
  add_count("--max-columns", limits.max_columns, 16384, "Columns of a batch, a table or a result");
  AddSize(app, "--max-group-bytes", memory.max_group_bytes, 1, 1024 * kGiB,
          "One request's groups, on the host [by the memory there is]");
  AddSize(app, "--max-result-bytes", memory.max_result_bytes, 1, kGiB,
          "One request's result [up to 1G]");
  AddSize(app, "--max-working-bytes", memory.max_working_bytes, 1, 64 * 1024 * kGiB,
          "Groups and unsent results, in all [by the memory there is]");
  AddSize(app, "--max-queued-bytes", memory.max_queued_bytes, 1, 1024 * kGiB,
          "Admitted requests, in all [up to 512M]");
  AddSize(app, "--max-table-bytes", memory.max_table_bytes, 0, 64 * 1024 * kGiB,
          "Resident tables on the host, in all [by the memory there is]");
  add_count("--max-streams", limits.max_streams, 1 << 16, "gRPC calls under way, in all");
  add_count("--max-connection-streams", limits.max_connection_streams, 1 << 16,
            "gRPC calls under way on one connection");
}

void AddDiagnostics(CLI::App& app, Flags& flags) {
  app.option_defaults()->group("Measuring, testing and avoiding a driver's bug");
  DeviceOptions& devices = flags.devices;
  app.add_flag("--no-coalesce", flags.no_coalesce, "Run one request at a time on each device");
  app.add_option("--trace", devices.trace_path, "Write a timeline of the devices, for Perfetto")
      ->type_name("FILE");
  AddChoice(
      app, "--tuning", devices.tuning,
      {{"auto", TuningChoice::kAuto}, {"cpu", TuningChoice::kCpu}, {"gpu", TuningChoice::kGpu}},
      "Which shape of the kernel to build");
  AddChoice(app, "--specialize", devices.specializing,
            {{"auto", Specializing::kAuto},
             {"never", Specializing::kNever},
             {"always", Specializing::kAlways}},
            "When to compile a kernel for one scan");
  app.add_flag("--mask-fp64", devices.mask.hides_fp64, "Treat the devices as having no fp64");
  app.add_flag("--mask-int64-atomics", devices.mask.hides_int64_atomics,
               "Treat them as having no 64-bit atomics");
  app.add_flag("--mask-scratch", devices.mask.hides_scratch,
               "Give them no scratch buffer, so that no call is staged");
  AddSize(app, "--mask-local-memory-bytes", devices.mask.max_local_memory_bytes, 2 * kKiB, kGiB,
          "Treat them as having at most this much local memory");
  app.add_option("--mask-work-group-size", devices.mask.max_work_group_size,
                 "Treat them as having work-groups of at most this size")
      ->check(CLI::Range(1, 1 << 16).description(""));
}

// Gives --some-flag the variable GPUAGG_SOME_FLAG.
void AddVariables(CLI::App& app) {
  for (CLI::Option* option : app.get_options()) {
    if (option == app.get_help_ptr() || option == app.get_version_ptr()) continue;
    const std::string name = absl::AsciiStrToUpper(option->get_lnames().front());
    option->envname("GPUAGG_" + absl::StrReplaceAll(name, {{"-", "_"}}));
  }
}

}  // namespace

std::optional<int> ParseFlags(int argc, char** argv, Flags& flags) {
  CLI::App app("Answers SQL aggregates over gRPC, many to an OpenCL launch.", "gpuagg-server");
  app.set_version_flag("--version", GPUAGG_VERSION);
  AddServing(app, flags);
  AddSecurity(app, flags.security, flags.server.socket_mode);
  AddDevices(app, flags);
  AddLimits(app, flags.limits, flags.memory);
  AddSeconds(app, "--stall-seconds", flags.engine.stall_time,
             "End a call whose client reads no reply for this long [60]");
  AddDiagnostics(app, flags);
  AddVariables(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  if (flags.devices.is_small) {
    DeviceOptions& devices = flags.devices;
    devices.slots = 1;
    if (devices.specializing == Specializing::kAuto) devices.specializing = Specializing::kNever;
  }
  flags.devices.host_bytes = UsableMemoryBytes();
  return std::nullopt;
}

Limits LimitsOf(const Flags& flags, uint64_t device_bytes) {
  const Limits defaults = DefaultLimits(flags.devices.host_bytes, device_bytes);
  const MemoryFlags& given = flags.memory;
  Limits limits = flags.limits;
  limits.max_group_bytes = given.max_group_bytes.value_or(defaults.max_group_bytes);
  limits.max_result_bytes = given.max_result_bytes.value_or(defaults.max_result_bytes);
  limits.max_working_bytes = given.max_working_bytes.value_or(defaults.max_working_bytes);
  limits.max_queued_bytes = given.max_queued_bytes.value_or(defaults.max_queued_bytes);
  limits.max_table_bytes = given.max_table_bytes.value_or(defaults.max_table_bytes);
  return limits;
}

}  // namespace gpuagg::engine
