# Builds and tests with other compilers, and with other versions of the libraries.

portable() {
  conda_environment "$cache/libraries" 'libtorch=2.*=cpu*' 'libopencv=4.*=headless*' 'catch2=3' cxx-compiler cmake ninja \
    libarchive libcurl nlohmann_json cli11 isa-l xxhash utfcpp pugixml yaml-cpp libjpeg-turbo libpng giflib libhwy libwebp-base libsndfile \
    mpg123 soxr libutf8proc
  cmake -S . -B build-clang -G Ninja -DCMAKE_CXX_COMPILER=clang++ -DBUILD_SHARED_LIBS=ON -DWDS_WERROR=ON
  cmake --build build-clang --parallel "$(nproc)"
  run_tests --test-dir build-clang --output-on-failure
  micromamba run --prefix "$cache/libraries" cmake -S . -B build-conda -G Ninja -DCMAKE_PREFIX_PATH="$cache/libraries" \
    -DWDS_IMAGE=ON -DWDS_TORCH=ON
  micromamba run --prefix "$cache/libraries" cmake --build build-conda --parallel "$(nproc)"
  run_tests --test-dir build-conda --output-on-failure
}

# test_core FOLDER CMAKE_ARGUMENT...: builds the core alone, and runs its tests with the arguments in $ctest_arguments.
test_core() {
  local folder=$1
  shift
  cmake --preset release -B "$folder" --log-level=NOTICE -DWDS_WERROR=true -DWDS_{OPENCV,IMAGE,AUDIO,FFMPEG,TORCH,EXAMPLES}=OFF "$@" >/dev/null
  with_huge_pages cmake --build "$folder" --parallel "$jobs"
  run_tests --test-dir "$folder" --output-on-failure --parallel "$jobs" "${ctest_arguments[@]}"
}

# conda-forge's libraries need the libstdc++ beside them, which is newer than the compiler's.
linker_flags_for() { echo "-DCMAKE_EXE_LINKER_FLAGS=-L$1/lib -Wl,-rpath,$1/lib"; }

versions() {
  local which flags
  for which in "$@"; do
    case $which in
      oldest)
        conda_environment "$cache/oldest" libcurl=7.81.0 libarchive=3.5.2 nlohmann_json=3.11.2 isa-l=2.30.0 xxhash=0.8.0 \
          utfcpp=3.1.2 pugixml=1.11.4 yaml-cpp=0.6.3
        flags=-O0
        ;;
      newest)
        conda_environment "$cache/newest" libcurl=8.23.0
        flags="-O2 -DNDEBUG" # Most objects then come from the main build's cache.
        ;;
      *) usage >&2 && exit 2 ;;
    esac
    test_core "build-$which" -DCMAKE_PREFIX_PATH="$cache/$which" "$(linker_flags_for "$cache/$which")" \
      -DCMAKE_CXX_FLAGS_RELEASE="$flags"
  done
}

# One release of each major version of FFmpeg.
ffmpeg_packages=(
  [4]='ffmpeg=4.4.2=lgpl*' [5]='ffmpeg=5.1.2=lgpl*' [6]='ffmpeg=6.0.0=lgpl*' [7]='ffmpeg=7.1.1=lgpl*' [8]='ffmpeg=8.0.1=lgpl*'
  [9]='ffmpeg=9.0.2'
)

# ffmpeg_environments [NAME MICROMAMBA_FLAG...]: installs each in $cache/NAME-N, and prints the list for WDS_FFMPEG_INCLUDE_DIRS.
ffmpeg_environments() {
  local major folder list=
  for major in "${!ffmpeg_packages[@]}"; do
    folder=$cache/${1:-ffmpeg}-$major
    # Within $(...), a failure does not end the shell by itself.
    (conda_environment "$folder" "${@:2}" "${ffmpeg_packages[major]}") >&2
    if [[ ! -e $folder/include/libavcodec/avcodec.h ]]; then rm -f "$folder/packages" && exit 1; fi
    list+=${list:+;}$folder/include
  done
  echo "$list"
}

# The same without the libraries that FFmpeg needs to run, which is enough for a build.
ffmpeg_headers() { ffmpeg_environments ffmpeg-headers --no-deps; }

# test_ffmpeg MAJOR: runs the tests of video and sound with that version.
test_ffmpeg() {
  local prefix=$cache/ffmpeg-$1
  export WDS_TEST_FFMPEG=$1 # A test fails if another version is loaded.
  echo "FFmpeg $1"
  WDS_LIBRARY_PREFIX=$prefix ctest --test-dir build-python --output-on-failure --no-tests=error --label-regex '^(video|audio)$'
  # A process can hold only one copy of each major version, and the tests import PyAV, which brings its own.
  if [[ $("$cache/tools/bin/ffmpeg" -version) == "ffmpeg version $1."* ]]; then prefix=$cache/tools; fi
  WDS_LIBRARY_PREFIX=$prefix run_pytest build-python --quiet python/tests/test_{{video,sound}{,_kinds},libraries}.py
}

# configure_libtorch KIND: sets up build-libtorch-KIND with conda-forge's libtorch.
configure_libtorch() {
  local folder=$cache/libtorch-$1 cuda=()
  case $1 in
    cpu) conda_environment "$folder" 'libtorch=2.10.*=cpu*' ;;
    cuda)
      # The packages ask for a driver, which the build does not need.
      CONDA_OVERRIDE_CUDA=12.9 conda_environment "$folder" 'libtorch=2.10.*=cuda*' cuda-version=12.9 cuda-nvcc-impl \
        cuda-cudart-dev cuda-nvrtc-dev cuda-nvtx-dev libcublas-dev libcusparse-dev libcusolver-dev
      # libwds has no kernels, but libtorch's CMake files want to know an architecture.
      cuda=(-DCMAKE_CUDA_COMPILER="$folder/bin/nvcc" -DCUDAToolkit_ROOT="$folder/targets/$(uname -m)-linux" -DTORCH_CUDA_ARCH_LIST=8.0)
      ;;
    *) usage >&2 && exit 2 ;;
  esac
  cmake --preset release -B "build-libtorch-$1" --log-level=NOTICE -DWDS_WERROR=true -DWDS_TORCH=ON \
    -DCMAKE_PREFIX_PATH="$folder" "$(linker_flags_for "$folder")" "${cuda[@]}" >/dev/null
}
