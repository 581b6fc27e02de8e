#!/usr/bin/env bash
# Unpacks the Debian packages of a build elsewhere, and uses them as a stranger would.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../../..")
build=$(realpath "$1")
work=$(mktemp -d)
server=
trap 'kill $server 2>/dev/null || true; wait; rm -rf "$work"' EXIT
cd "$work"

expect() {
  [[ $2 == "$1" ]] && return
  echo "expected \"$1\", got \"$2\"" >&2
  exit 1
}

cpack --config "$build/CPackConfig.cmake" -B packages
for package in packages/*.deb; do dpkg-deb --extract "$package" root; done
prefix=$work/root/usr
ls "$prefix"/lib/postgresql/15/lib/gpuagg_fdw.so "$prefix"/share/postgresql/15/extension/gpuagg_fdw.control

unit=$(find root -name gpuagg.service)
grep -qx UMask=0077 "$unit"
grep -q '^ExecPaths=.*%C/gpuagg' "$unit"
# systemd does not start the unit unless each of its groups exists, so the package must make them.
expect "$(sed -n 's/^SupplementaryGroups=//p' "$unit")" \
  "$(awk '$1 == "g" { print $2 }' "$prefix/lib/sysusers.d/gpuagg.conf" | xargs)"
dpkg-deb --info packages/gpuagg_*.deb postinst | grep 'systemd-sysusers gpuagg.conf'

printf 'x\n0.1\n0.2\n0.3\n' >rows.csv
expect $'sum\n0.6' "$("$prefix/bin/gpuagg" query 'select sum(x) from t' rows.csv)"

mkdir project
cp "$checkout/client/examples/async_sums.cc" project
awk '/^```/ && inside { exit } inside; /^```c$/ { inside = 1 }' "$checkout/docs/c.md" >project/sum.c
cat >project/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.25)
project(user C CXX)
find_package(gpuagg 0.1 REQUIRED)
add_executable(by_cmake async_sums.cc)
target_link_libraries(by_cmake PRIVATE gpuagg::client)
add_executable(c_by_cmake sum.c)
target_link_libraries(c_by_cmake PRIVATE gpuagg::c)
CMAKE
cmake -S project -B project/build -G Ninja -DCMAKE_PREFIX_PATH="$prefix" --log-level=WARNING
cmake --build project/build
pc=$(find "$prefix" -name gpuagg.pc)
read -ra flags <<<"$(PKG_CONFIG_PATH=$(dirname "$pc") pkg-config --cflags --libs gpuagg)"
g++ -std=c++20 project/async_sums.cc "${flags[@]}" -o by_pkg_config
read -ra flags <<<"$(PKG_CONFIG_PATH=$(dirname "$pc") pkg-config --cflags --libs gpuagg-c)"
cc -std=c99 -Wall -Werror project/sum.c "${flags[@]}" -Wl,-rpath,"$(dirname "$pc")/.." -o c_by_pkg_config

address=unix:$work/socket
"$prefix/bin/gpuagg-server" --small --listen "$address" &
server=$!
until "$prefix/bin/gpuagg" status --server "$address" >/dev/null 2>&1; do
  kill -0 $server
  sleep 0.1
done
answer=$("$build/bin/async_sums" "$address")
expect "$answer" "$(project/build/by_cmake "$address")"
expect "$answer" "$(./by_pkg_config "$address")"
expect 0.6 "$(project/build/c_by_cmake "$address")"
expect 0.6 "$(./c_by_pkg_config "$address")"
