# The checks of style, of includes and of clang-tidy.

sources() { git ls-files --cached --others --exclude-standard "$@"; }

# The units for clang-tidy: those with code that has changed since the last release, or with "all" every one.
units_to_tidy() {
  local last_release=22b1d96 unit changed
  if [[ ${1:-} == all ]] || ! git cat-file -e "$last_release" 2>/dev/null; then return; fi
  changed=$({ git diff --name-only "$last_release" && git ls-files --others --exclude-standard; } | grep 'pp$' || true)
  # A header is checked through the sources in its folder and in the folders below, and a public one through its part of src.
  changed=$(sed -E 's#^include/wds/(torch|old_torch).*#src/torch/#; s#^include/wds/(opencv|image|augment).*#src/image/#
    s#^include/wds/(audio|video).*#src/\1/#; s#^include/wds/([a-z]+)/.*#src/\1/#; s#^include/wds/format_support.*#src/core/#
    s#^include/wds/wds\.hpp#examples/#; s#[^/]*\.hpp$##' <<<"${changed:-nothing}")
  changed=$PWD/${changed//$'\n'/$'\n'$PWD/} # Otherwise src/pipeline/ would also match python/src/pipeline/.
  sed -n 's/ *"file": "\(.*\)".*/\1/p' build-lint/compile_commands.json | while read -r unit; do
    if [[ $unit == *unity_* ]]; then
      if grep -qF "$changed" "$unit"; then echo "$unit"; fi
    elif grep -qF "$changed" <<<"$unit"; then
      echo "$unit"
    fi
  done
}

style() {
  sources '*.cpp' '*.hpp' | xargs clang-format --dry-run --Werror
  sources dev .ci/run '*.sh' | xargs shellcheck --external-sources --check-sourced
  if has_conda_tools "ruff and mypy"; then
    sources '*.py' '*.pyi' | xargs "$cache/tools/bin/ruff" check --quiet --no-cache
    sources '*.py' '*.pyi' | xargs "$cache/tools/bin/ruff" format --check --quiet --no-cache
    sources 'bench/*.py' 'examples/*.py' 'python/libwds/*.py' 'python/wheel/*.py' 'scripts/*.py' |
      MYPYPATH=python xargs "$cache/tools/bin/mypy" --strict --ignore-missing-imports --cache-dir=build-lint/mypy
  fi
  sources '*.cpp' '*.hpp' | xargs python3 scripts/include_cycles.py
}

configure_lint() {
  local with_python=OFF
  if has_conda_tools "the Python bindings"; then with_python=ON; fi
  cmake --preset lint --log-level=NOTICE -DWDS_PYTHON=$with_python -DPython_EXECUTABLE="$cache/tools/bin/python" >/dev/null
}

alone() {
  local left_out=()
  configure_lint
  grep -qx 'WDS_PYTHON:BOOL=ON' build-lint/CMakeCache.txt || left_out=(':!python')
  sources '*.cpp' '*.hpp' "${left_out[@]}" | with_huge_pages python3 scripts/compile_alone.py --jobs "$jobs" build-lint "$@"
}

# Files are checked in groups, since most of the time goes into the headers that they share.
tidy() {
  local units
  configure_lint
  mapfile -t units < <(units_to_tidy "$@")
  with_huge_pages run-clang-tidy -quiet -p build-lint -j "$(nproc)" "${units[@]}" >build-lint/tidy.log 2>&1 || {
    grep -v -e '^clang-tidy' -e 'warnings generated' build-lint/tidy.log
    return 1
  }
}
