#!/usr/bin/env bash
# Builds packages, tarballs and checksums into dist/.
#
# usage: cross/build.sh [--agent-only] [arm64] [armhf] [amd64]      (default: all three)
#
# Needs Rust with rustup, Python 3 with venv, and dpkg-deb. Zig links against glibc 2.31, and is installed
# under target/cross.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly GLIBC=2.31
readonly TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
readonly TOOLS=$TARGET_DIR/cross
declare -rA TRIPLES=(
  [arm64]=aarch64-unknown-linux-gnu
  [armhf]=armv7-unknown-linux-gnueabihf
  [amd64]=x86_64-unknown-linux-gnu
)

fail() {
  printf '%s\nfix: %s\n' "$1" "$2" >&2
  exit "${3:-1}"
}

install_tools() {
  [[ -d $(rustc --print sysroot)/lib/rustlib/src/rust/library ]] || rustup component add rust-src ||
    fail "the source of Rust's standard library is missing" "install Rust with rustup"
  [[ -x $TOOLS/zig/bin/pip ]] || python3 -m venv "$TOOLS/zig" ||
    fail "cannot make a Python environment" "apt install python3-venv"
  "$TOOLS/zig/bin/pip" install --quiet --disable-pip-version-check ziglang==0.17.1 cargo-zigbuild==0.25.1
}

# compile TRIPLE PACKAGE. A subshell, as building the standard library takes unstable switches.
compile() (
  flags=(--locked --profile dist --target "$1.$GLIBC" --package "$2" --bin "$2")
  # Built here, it is small too, and without backtraces, for which a stripped binary has no use.
  export RUSTC_BOOTSTRAP=1
  flags+=(-Zbuild-std -Zbuild-std-features=panic-unwind)
  # Parts of SQLite and zstd that are never used. No panic unwinds through C.
  export LIBSQLITE3_FLAGS="-USQLITE_ENABLE_FTS3 -USQLITE_ENABLE_FTS5 -USQLITE_ENABLE_RTREE -USQLITE_ENABLE_DBSTAT_VTAB \
    -USQLITE_ENABLE_STAT4 -DSQLITE_OMIT_JSON"
  export TARGET_CFLAGS="-fno-unwind-tables -fno-asynchronous-unwind-tables -DZSTD_EXCLUDE_BTLAZY2_BLOCK_COMPRESSOR \
    -DZSTD_EXCLUDE_BTOPT_BLOCK_COMPRESSOR -DZSTD_EXCLUDE_BTULTRA_BLOCK_COMPRESSOR"
  # Only what can panic keeps its unwind table.
  export RUSTFLAGS="${RUSTFLAGS:-} -C force-unwind-tables=no"
  # Shared code gets an unwind entry of 28 bytes, which LLVM does not count as a cost.
  link=(-C opt-level=2 -C llvm-args=-outliner-benefit-threshold=28)
  PATH=$TOOLS/zig/bin:$PATH cargo-zigbuild rustc "${flags[@]}" -- "${link[@]}"
)

with_collector=true
architectures=()
for argument in "$@"; do
  if [[ $argument == --agent-only ]]; then
    with_collector=false
  elif [[ -v TRIPLES[$argument] ]]; then
    architectures+=("$argument")
  else
    fail "unknown argument $argument" "cross/build.sh [--agent-only] [arm64] [armhf] [amd64]" 2
  fi
done
((${#architectures[@]})) || architectures=(arm64 armhf amd64)
command -v dpkg-deb >/dev/null || fail "dpkg-deb is missing" "install dpkg"

install_tools
cargo run --locked --quiet --package rooivalk-sim -- manuals "$TOOLS/manuals"
version=$(cargo pkgid --package rooivalk-agent | sed 's/.*[#@]//')
mkdir -p dist

for architecture in "${architectures[@]}"; do
  triple=${TRIPLES[$architecture]}
  built=$TARGET_DIR/$triple/dist
  compile "$triple" rooivalk-agent
  cross/package.sh "$built/rooivalk-agent" "$TOOLS/manuals" "$version" "$architecture" dist
  if $with_collector && [[ $architecture != armhf ]]; then
    compile "$triple" rooivalk-cloud
    name=rooivalk-cloud-$version-$architecture
    tar --create --gzip --owner=0 --group=0 --transform "s,^,$name/," --file "dist/$name.tar.gz" \
      LICENSE-APACHE LICENSE-MIT docs/cloud.md --directory "$built" rooivalk-cloud
  fi
done
(cd dist && sha256sum -- *.deb *.tar.gz | tee SHA256SUMS)
