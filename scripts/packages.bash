# What `./dev` needs from Debian and conda-forge, and how it installs that.

python_packages=(
  g++ cmake ninja-build ccache pkgconf nlohmann-json3-dev libcli11-dev libcsv-dev libutf8proc-dev
  libarchive-dev libcurl4-openssl-dev libisal-dev libxxhash-dev libutfcpp-dev libpugixml-dev libyaml-cpp-dev libssl-dev
  libjpeg62-turbo-dev libpng-dev libgif-dev libhwy-dev libwebp-dev libtiff-dev libavif-dev
  libsndfile1-dev libmpg123-dev libsoxr-dev libavformat-dev libswscale-dev libswresample-dev
)
build_packages=("${python_packages[@]}" catch2 libopencv-imgcodecs-dev libopencv-imgproc-dev libtorch-dev libgloo-dev)
test_packages=(nginx-light openssl ca-certificates libarchive-tools bzip2 xz-utils zstd lz4 lzip git file dpkg-dev strace
  ffmpeg libavif-bin libjpeg-turbo-progs)
demo_packages=(nginx-light dataset-fashion-mnist)
lint_packages=(clang clang-format clang-tidy shellcheck python3)
sanitizer_packages=(clang libclang-rt-14-dev)

# The versions are pinned, so that a new release elsewhere cannot change what the tests say about a commit.
python_tools=(pip=26.2 nanobind=2.12 scikit-build-core=1.1)
wheel_tools=(
  gxx_impl_linux-{64,aarch64}"=14.3" sysroot_linux-{64,aarch64}"=2.28" cmake=4.4 ninja=1.13 nasm=2.16 make=4.4 python=3.12
  auditwheel=6.6 patchelf=0.19 wheel=0.48
)
conda_tools=(
  python=3.12 "${python_tools[@]}" numpy=2.5 cloudpickle=3.1 pytorch-cpu=2.10 torchvision=0.25 torchdata=0.11 lightning=2.6 accelerate=1.13
  transformers=5.17 pyarrow=24.0 polars=1.44
  jax=0.10 'jaxlib=0.10.*=cpu*' webdataset=1.0.2 open-clip-torch=3.3 pandas=3.0 python-lmdb=2.1 pillow=12.3
  msgpack-python=1.2 cbor=1.0 cbor2=5.9 av=17.0 soxr-python=1.1 scipy=1.18 tifffile=2026.9 safetensors=0.8
  minio-server=2025.01.20 botocore=1.43 pytest=9.1 pytest-xdist=3.8 ruff=0.16 mypy=1.20
)
# Ray needs another gRPC than torch and JAX do.
ray_tools=(python=3.12 ray-core=2.54 numpy=2.5 cloudpickle=3.1 pyarrow=23.0)
aws_tools=(aws-c-auth=1.0 botocore=1.43 python=3.12)

# ask_for_sudo COMMAND: says what will run as root, and at a terminal waits for consent.
ask_for_sudo() {
  local answer
  echo "This needs root, to run: $1" >&2
  if ! command -v sudo >/dev/null; then
    echo "There is no sudo here. Run that as root, and try again." >&2
    exit 1
  fi
  if [[ -t 0 ]]; then
    read -rp "Run it with sudo? [Y/n] " answer
    [[ -z $answer || $answer == [Yy]* ]] || exit 1
  fi
}

# Installs Debian 12 packages. Elsewhere it names them, and the build then says if any is really missing.
need() {
  if ! grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release; then
    echo "This is not Debian 12, so nothing is installed. You need the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  if ((EUID == 0)); then
    echo "Installing ${missing[*]}" >&2
  else
    ask_for_sudo "apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
}

# conda_environment FOLDER PACKAGE...
conda_environment() {
  local folder=$1
  shift
  [[ $(cat "$folder/packages" 2>/dev/null) == "$*" ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "This needs micromamba on the PATH, to install from conda-forge: $*" >&2
    echo "See https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    exit 1
  fi
  echo "Installing from conda-forge into $folder: $*" >&2
  rm -rf "$folder"
  micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$@"
  echo "$*" >"$folder/packages"
}

# has_conda_tools WHAT: installs the tools if it can. Otherwise it says what is left out, and fails.
has_conda_tools() {
  if command -v micromamba >/dev/null || [[ $(cat "$cache/tools/packages" 2>/dev/null) == "${conda_tools[*]}" ]]; then
    "$PWD/dev" conda || exit
  else
    echo "Leaving out $1, since micromamba is not on the PATH to install what that needs from conda-forge." >&2
    return 1
  fi
}
