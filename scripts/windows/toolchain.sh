# Sets up Cargo to build for Windows on Linux. Scripts source this file from the repository's root,
# and then call `cargo_for_windows COMMAND ARGS...`.

windows_target=x86_64-pc-windows-gnu
windows_tools=$PWD/target/tmp/windows

command -v x86_64-w64-mingw32-gcc >/dev/null ||
  { echo "error: building for Windows needs MinGW (Debian's gcc-mingw-w64-x86-64-win32)" >&2; exit 2; }

# Makes a folder of $windows_tools by calling `MAKER FOLDER`, unless an earlier run has finished it.
# Usage: make_once NAME MAKER
make_once() (
  mkdir -p "$windows_tools"
  exec 8>"$windows_tools/$1.lock"
  flock 8
  [ ! -e "$windows_tools/$1/.made" ] || return 0
  rm -rf "${windows_tools:?}/$1"
  "$2" "$windows_tools/$1" && touch "$windows_tools/$1/.made"
)

# Installs packages from conda-forge. Usage: from_conda_forge FOLDER ARGS...
from_conda_forge() {
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "error: the tools for Windows are fetched with micromamba, which is missing" >&2; return 2; }
  "$conda" create --quiet --yes --override-channels --channel conda-forge --prefix "$@"
}

if [ -d "$(rustc --print target-libdir --target $windows_target)" ]; then
  cargo_for_windows() {
    subcommand=$1
    shift
    cargo "$subcommand" --target $windows_target "$@"
  }
else
  # rustup has not installed the target, so the standard library is built from its source.
  rust_version=$(rustc --version | cut -d' ' -f2)
  fetch_rust_source() {
    from_conda_forge "$1" --no-deps "rust-src=$rust_version"
  }
  make_once "rust-src-$rust_version" fetch_rust_source
  cargo_for_windows() {
    subcommand=$1
    shift
    RUSTC_BOOTSTRAP=1 \
      __CARGO_TESTS_ONLY_SRC_ROOT=$windows_tools/rust-src-$rust_version/lib/rustlib/src/rust/library \
      cargo "$subcommand" -Zbuild-std --target $windows_target "$@"
  }
fi
