# Sets up Cargo to build against an old glibc, so that the binary also runs on old systems.
# A script sets $host and $target, sources this file, and passes $old_glibc_flags to rustc.

# This is the oldest glibc that Rust supports.
glibc=2.17

processor=${host%%-*}
case $processor in
  x86_64) conda_platform=linux-64 ;;
  *) conda_platform=linux-$processor ;;
esac
prefix=$target/glibc-$glibc
sysroot=$prefix/$processor-conda-linux-gnu/sysroot

case $prefix in
  *[[:space:]]*)
    echo "error: the path $target has a space, which Cargo's flags cannot hold" >&2
    echo "  hint: set CARGO_TARGET_DIR to a folder without one" >&2
    exit 2
    ;;
esac

if [ ! -e "$prefix/.made" ]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) ||
    { echo "error: the Linux packages need micromamba or conda, to fetch glibc $glibc" >&2; exit 2; }
  rm -rf "$prefix"
  # The machine's own libgcc_s needs the machine's glibc, so the one that suits the old glibc comes too.
  "$conda" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "sysroot_$conda_platform=$glibc" libgcc
  touch "$prefix/.made"
fi

# This reaches the C in ring and QuickJS.
export "CFLAGS_$(echo "$host" | tr - _)=--sysroot=$sysroot"
# Despite --sysroot, Debian's gcc looks first among the machine's own start files and libraries.
old_glibc_flags="-Clink-arg=--sysroot=$sysroot -Clink-arg=-B$sysroot/usr/lib64"
old_glibc_flags="$old_glibc_flags -Lnative=$sysroot/usr/lib64 -Lnative=$sysroot/lib64 -Lnative=$prefix/lib"

# Runs a program under the old glibc's own loader, which refuses one that asks for a newer symbol.
# Usage: run_on_old_glibc PROGRAM ARGS...
run_on_old_glibc() {
  LD_BIND_NOW=1 "$sysroot/lib64/ld-$glibc.so" --library-path "$sysroot/lib64:$prefix/lib" "$@"
}
