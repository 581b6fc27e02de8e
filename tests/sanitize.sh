#!/usr/bin/env bash
# Checks that take too long for every change. Further arguments go to CTest, or to libFuzzer.
#   tests/sanitize.sh address     the tests, under AddressSanitizer and UndefinedBehaviorSanitizer
#   tests/sanitize.sh thread      the server's threads, under ThreadSanitizer
#   tests/sanitize.sh fuzz NAME   ten minutes of fuzzing: requests, sql or partial_states
set -euo pipefail
cd "$(dirname "$0")/.."
source deploy/common.sh

install_for_testing
install_packages libclang-rt-19-dev llvm-19
PATH=$PATH:/usr/lib/llvm-19/bin # for the symbolizer

asan=$(clang-19 -print-file-name="libclang_rt.asan-$(uname -m).so")

# Builds targets in a folder, with flags for the compiler and the linker, and an option for CMake.
build_with() {
  local folder=$1 flags="$2 -O1 -gline-tables-only -fno-omit-frame-pointer" linking=$3 option=$4
  shift 4
  cmake -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Sanitized "$option" \
    -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_{C,CXX}_FLAGS="$flags" \
    -DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS="$linking"
  cmake --build "$folder" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}

build_with_address() {
  build_with build-address "-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all \
-fno-sanitize-coverage=stack-depth -D_GLIBCXX_ASSERTIONS" \
    "-shared-libsan -Wl,-rpath,$(dirname "$asan")" -DGPUAGG_FUZZ=ON "$@"
  export LSAN_OPTIONS=suppressions=$PWD/tests/support/sanitizers/leaks.txt:print_suppressions=0
  # The driver's compiler replaces a thread's signal stack, which AddressSanitizer would then unmap.
  # Oclgrind loads its library first.
  export ASAN_OPTIONS=use_sigaltstack=0:verify_asan_link_order=0 UBSAN_OPTIONS=print_stacktrace=1
}

# A server's report might go unnoticed by its test, so every process writes its reports to a file.
reports=$(mktemp -d)
chmod 777 "$reports" # PostgreSQL may be another user
trap 'rm -r "$reports"' EXIT

# Prints the reports, and fails if there is any.
expect_no_reports() {
  compgen -G "$reports/*" >/dev/null || return 0
  cat "$reports"/*
  return 1
}

check=${1:-}
shift || true
case $check in
  address)
    build_with_address all
    ASAN_OPTIONS+=:log_path=$reports/report
    UBSAN_OPTIONS+=:log_path=$reports/report
    status=0
    ctest=(ctest --test-dir build-address --output-on-failure --timeout 1800 --parallel "$(nproc)")
    "${ctest[@]}" --label-exclude 'installs|loads_module|needs_malloc' "$@" || status=$?
    # Python and PostgreSQL have no sanitizer's runtime of their own, and free little at exit.
    LD_PRELOAD=$asan ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 \
      "${ctest[@]}" --label-regex loads_module "$@" || status=$?
    expect_no_reports || status=1
    exit "$status"
    ;;
  thread)
    build_with build-thread -fsanitize=thread '' -DGPUAGG_VISIBLE_MUTEX=ON \
      planted_race scheduler_test storage_test zones_test gpuagg-server gpuagg_descriptors
    export TSAN_OPTIONS=suppressions=$PWD/tests/support/sanitizers/races.txt:log_path=$reports/report
    if build-thread/bin/planted_race || expect_no_reports >/dev/null; then
      echo "ThreadSanitizer missed the race in planted_race.cc" >&2
      exit 1
    fi
    rm "$reports"/*
    status=0
    build-thread/bin/planted_race locked || status=$?
    for name in scheduler_test storage_test zones_test races_test; do
      ctest --test-dir build-thread --output-on-failure --no-tests=error --timeout 1800 \
        --tests-regex "^$name\$" "$@" || status=$?
    done
    expect_no_reports || status=1
    exit "$status"
    ;;
  fuzz)
    name=$1
    shift
    build_with_address "fuzz_$name" gpuagg_descriptors
    inputs=build-address/fuzz-inputs
    GPUAGG_BUILD=build-address /usr/bin/python3 -B tests/server/fuzz/seeds.py $inputs
    "build-address/bin/fuzz_$name" -max_total_time=600 -timeout=60 -rss_limit_mb=4096 \
      -dict=$inputs/words -artifact_prefix=$inputs/ "$@" "$inputs/$name"
    ;;
  *)
    echo "usage: $0 address|thread|fuzz NAME" >&2
    exit 2
    ;;
esac
