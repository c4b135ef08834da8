"""Builds kitbag's archive, Python wheel and npm packages for one system and processor."""

import argparse
import os
import re
import subprocess
import sys
from pathlib import Path

import formats
from targets import OLDEST_MACOS, PackagingError, Target

CARGO_TARGET_DIR = Path(os.environ.get("CARGO_TARGET_DIR", formats.ROOT / "target")).resolve()
WINDOWS_FROM_LINUX = "x86_64-pc-windows-gnu"


def rust_host() -> str:
    about = subprocess.check_output(["rustc", "--version", "--verbose"], text=True)
    return str(re.findall(r"^host: (.*)$", about, re.MULTILINE)[0])


def build(target: Target, profile: str) -> Path:
    """Builds the binary, and returns its path."""
    folder = CARGO_TARGET_DIR / "package-build"
    options = ["--locked", "--profile", profile, "--target-dir", str(folder)]
    env = dict(os.environ)
    if target.is_windows and os.name == "nt":
        # With the C runtime linked in, users need not install Visual C++'s libraries.
        env["RUSTFLAGS"] = f"{env.get('RUSTFLAGS', '')} -Ctarget-feature=+crt-static"
        command = ["cargo", "build", "--target", target.triple, *options]
    elif target.triple == WINDOWS_FROM_LINUX:
        command = ["sh", "-euc", '. scripts/windows/toolchain.sh; cargo_for_windows build "$@"', "sh", *options]
    elif target.triple == rust_host():
        env["MACOSX_DEPLOYMENT_TARGET"] = OLDEST_MACOS
        command = [str(formats.ROOT / "packaging/build"), str(folder), profile]
    else:
        raise PackagingError(f"{target.triple} must be built on a machine of its own kind")
    subprocess.run(command, cwd=formats.ROOT, env=env, check=True)
    return folder / target.triple / ("debug" if profile == "dev" else profile) / target.program


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/package", description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--profile", metavar="NAME", default="release", help="build with another Cargo profile")
    source.add_argument("--binary", metavar="FILE", type=Path, help="package a binary that is already built")
    source.add_argument("--launcher", action="store_true", help="write only npm's launcher, for the packages in --out")
    parser.add_argument("--target", metavar="NAME", help=f"package for another target, such as {WINDOWS_FROM_LINUX}")
    parser.add_argument("--out", metavar="FOLDER", type=Path, help="write to this folder instead of target/dist")
    args = parser.parse_args()

    out = args.out or CARGO_TARGET_DIR / "dist"
    out.mkdir(parents=True, exist_ok=True)
    if not args.launcher:
        target = Target.parse(args.target or rust_host())
        binary = args.binary.resolve() if args.binary else build(target, args.profile)
        target.check(binary)
        for write in [formats.archive, formats.wheel, formats.npm_platform]:
            print(write(binary, target, out))
    print(formats.npm_launcher(out))


if __name__ == "__main__":
    try:
        main()
    except (PackagingError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
