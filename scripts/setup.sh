# shellcheck shell=bash
# Sourced by the other scripts. Moves to the checkout's root, and installs what is missing on request.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

cache=$HOME/.cache/leveret
venv=$cache/venv
export target=${CARGO_TARGET_DIR:-$PWD/target}

apt_install() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-env}" >/dev/null; then
    echo "Install these Debian packages or their equivalents, then try again: $*" >&2
    exit 1
  fi
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

has_libclang() {
  [[ -n ${LIBCLANG_PATH:-} ]] || compgen -G '/usr/lib/llvm-*/lib/libclang.so' >/dev/null ||
    compgen -G '/usr/lib*/libclang.so' >/dev/null
}

# Compiling RocksDB takes 25 CPU-minutes for each profile, so link conda-forge's build where possible.
link_rocksdb() {
  local version=11.8.1 config=.cargo/config.toml wanted
  local prefix=$cache/rocksdb-$version
  if [[ ! -e $prefix/lib/librocksdb.so ]] && command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$prefix" -c conda-forge "rocksdb=$version" >&2 ||
      echo "Cannot install RocksDB $version from conda-forge." >&2
  fi
  if [[ ! -e $prefix/lib/librocksdb.so ]]; then
    echo "RocksDB is compiled from source, which makes the first build slow. With micromamba it is not." >&2
    if grep -qsF "$prefix" "$config"; then rm "$config"; fi
    return
  fi
  wanted="[env]
ROCKSDB_LIB_DIR = \"$prefix/lib\"

[build]
rustflags = [\"-Clink-arg=-Wl,-rpath,$prefix/lib\"]
rustdocflags = [\"-Clink-arg=-Wl,-rpath,$prefix/lib\"]"
  if [[ ! -f $config || $(<"$config") != "$wanted" ]]; then
    mkdir -p .cargo
    echo "$wanted" >"$config"
  fi
}

set_up_build() {
  local packages=()
  command -v cargo >/dev/null || PATH=$PATH:$HOME/.cargo/bin
  command -v cargo >/dev/null || { echo "Install Rust first: https://rustup.rs" >&2 && exit 1; }
  command -v c++ >/dev/null || packages+=(g++)
  has_libclang || packages+=(libclang-dev)
  ((${#packages[@]} == 0)) || apt_install "${packages[@]}"
  link_rocksdb
}

set_up_python() {
  # The copy of the requirements is written last, so it marks a finished installation.
  if cmp -s scripts/requirements.txt "$venv/requirements.txt" && [[ -x $venv/bin/python ]]; then return; fi
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv
  python3 -m venv "$venv"
  "$venv/bin/python" -m pip install -q --disable-pip-version-check -r scripts/requirements.txt >&2
  cp scripts/requirements.txt "$venv/requirements.txt"
}

set_up_java() {
  local packages=()
  command -v javac >/dev/null || packages+=(default-jdk-headless)
  [[ -e /usr/share/java/amqp-client.jar ]] || packages+=(librabbitmq-client-java)
  ((${#packages[@]} == 0)) || apt_install "${packages[@]}"
}

# Only root can use most of these. Anyone else runs the faults that need none of them.
set_up_chaos() {
  local tool packages=()
  ((EUID == 0)) && command -v apt-get >/dev/null || return 0
  for tool in ip:iproute2 nft:nftables mkfs.ext4:e2fsprogs xfs_io:xfsprogs; do
    command -v "${tool%:*}" >/dev/null || packages+=("${tool#*:}")
  done
  compgen -G '/usr/lib/*/faketime' >/dev/null || packages+=(libfaketime)
  ((${#packages[@]} == 0)) || apt_install "${packages[@]}"
}

set_up_linters() {
  command -v shellcheck >/dev/null || apt_install shellcheck
  cargo fmt --version &>/dev/null || rustup component add rustfmt
  cargo clippy --version &>/dev/null || rustup component add clippy
}
