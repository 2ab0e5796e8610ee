#!/usr/bin/env bash
# Builds and runs a consumer outside the checkout: from the .deb's files with CMake and with pkg-config, and
# from a git URL as shared libraries.
# usage: check.sh BUILD_FOLDER
set -euo pipefail
build=$(realpath "$1")
checkout=$(realpath "$(dirname "$0")/../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r "$checkout/tests/package" "$work/consumer"
cd "$work"

quietly() { "$@" >log 2>&1 || { cat log && false; }; }
works() { [[ $("$2") == "sum 45" ]] && echo "A consumer works from $1."; }

quietly cpack --config "$build/CPackConfig.cmake" -B "$build"
dpkg-deb --extract "$build"/libwds-dev_*.deb unpacked
quietly cmake --install "$build" --prefix installed
unpacked/usr/bin/wds --version >/dev/null

quietly cmake -S consumer -B found -G Ninja -DCMAKE_PREFIX_PATH="$work/installed"
quietly cmake --build found
works find_package found/consumer

read -ra flags < <(PKG_CONFIG_PATH=$(dirname "$(find unpacked -name wds.pc)") pkg-config --cflags --libs wds-image)
quietly c++ -std=c++20 -DWITH_IMAGE consumer/consumer.cpp "${flags[@]}" -o configured
works "the .deb and pkg-config" ./configured

"$checkout/tests/package/snapshot.sh" repository
quietly cmake -S consumer -B fetched -G Ninja -DWDS_GIT="file://$work/repository" -DBUILD_SHARED_LIBS=ON \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=32
quietly cmake --build fetched --parallel "$(nproc)" --target consumer CMakeFiles/trainer.dir/consumer.cpp.o
works FetchContent fetched/consumer
if [[ -n $(find fetched/_deps/wds-build -path '*/bin/*' -o -name 'libwds_*') ]]; then
  echo "FetchContent built more than the consumer links." >&2
  exit 1
fi
