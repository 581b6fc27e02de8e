# shellcheck shell=bash
# The Debian 12 packages that gpuagg needs, and the steps that its scripts share.
# Source this file from the repository's root.

build_packages=(
  ccache cmake g++ ninja-build pkgconf
  libabsl-dev libcli11-dev libgmp-dev libmpfr-dev libpg-query-dev libprotobuf-c-dev libssl-dev zlib1g-dev
  libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc prometheus-cpp-dev
  libicu-dev libre2-dev libsimdjson-dev libxxhash-dev
  ocl-icd-opencl-dev opencl-clhpp-headers pocl-opencl-icd tzdata
  # CMake looks for these even when only a program under tests/bench is built.
  libgmock-dev libgtest-dev python3
)
test_packages=(
  clang-19 dpkg-dev file git libclc-19 oclgrind openjdk-17-jre-headless openssl postgresql-15
  postgresql-server-dev-15
  python3-grpcio python3-prometheus-client python3-protobuf python3-psycopg2 python3-venv
)
lint_packages=(
  ca-certificates clang-19 clang-format-14 clang-tidy-19 git postgresql-server-dev-15 python3-venv
  shellcheck
)

# Installs those of the named packages that are missing.
install_packages() {
  local package missing=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so install the equivalents of these yourself: $*" >&2
    return
  fi
  for package; do
    if [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  echo "Installing ${missing[*]}"
  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq
    -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300)
  ((EUID == 0)) || apt=(sudo "${apt[@]}")
  # One unreachable repository fails the update, and need not be one that these packages come from.
  "${apt[@]}" update || echo "Going on with the package lists at hand" >&2
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
}

install_for_building() { install_packages "${build_packages[@]}"; }
install_for_testing() { install_packages "${build_packages[@]}" "${test_packages[@]}"; }
install_for_linting() { install_packages "${build_packages[@]}" "${lint_packages[@]}"; }

# Builds the named CMake targets in build/.
build() {
  local generator=(-G Ninja)
  [[ -e build/CMakeCache.txt ]] && generator=()
  cmake -B build "${generator[@]}" --log-level=WARNING
  cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "$@"
}
