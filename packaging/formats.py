"""Writes the packages. Each is a tar or zip file around the same binary, so that they cannot differ."""

import base64
import hashlib
import io
import json
import re
import stat
import subprocess
import tarfile
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path

from targets import PackagingError, Target

ROOT = Path(__file__).resolve().parent.parent
LAUNCHER = "kitbag.mjs"
PROGRAMS = {"kitbag", "kitbag.exe", LAUNCHER}
DOCUMENTS = {name: (ROOT / name).read_bytes() for name in ["README.md", "LICENSE"]}
# Each of these files holds what `kitbag completions` prints for this argument.
GENERATED = {
    "completions/kitbag.bash": "bash",
    "completions/_kitbag": "zsh",
    "completions/kitbag.fish": "fish",
    "man/kitbag.1": "--manual",
}


def crate_field(name: str) -> str:
    manifest = (ROOT / "Cargo.toml").read_text(encoding="utf-8")
    return str(re.findall(rf'^{name} = "(.*)"$', manifest, re.MULTILINE)[0])


VERSION = crate_field("version")
DESCRIPTION = crate_field("description")
LICENSE = crate_field("license")


def mode(name: str) -> int:
    return 0o755 if Path(name).name in PROGRAMS else 0o644


def write_tar(path: Path, files: Mapping[str, bytes]) -> Path:
    # The highest level takes several times as long, and saves under one percent.
    with tarfile.open(path, "w:gz", compresslevel=6) as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            entry.mode = mode(name)
            entry.mtime = int(time.time())
            tar.addfile(entry, io.BytesIO(content))
    return path


def write_zip(path: Path, files: Mapping[str, bytes]) -> Path:
    with zipfile.ZipFile(path, "w") as zipped:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name, time.localtime()[:6])
            entry.external_attr = (stat.S_IFREG | mode(name)) << 16
            zipped.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def inside(folder: str, files: Mapping[str, bytes]) -> dict[str, bytes]:
    return {f"{folder}/{name}": content for name, content in files.items()}


def archive(binary: Path, target: Target, out: Path) -> Path:
    name = f"kitbag-{VERSION}-{target.triple}"
    files = {target.program: binary.read_bytes(), **DOCUMENTS}
    if target.is_windows:
        return write_zip(out / f"{name}.zip", inside(name, files))
    printed = subprocess.check_output([binary, "--version"], text=True).strip()
    if printed != f"kitbag {VERSION}":
        raise PackagingError(f"{binary} is {printed}, but the source is of {VERSION}")
    for file, argument in GENERATED.items():
        files[file] = subprocess.check_output([binary, "completions", argument])
    return write_tar(out / f"{name}.tar.gz", inside(name, files))


def wheel(binary: Path, target: Target, out: Path) -> Path:
    """The format is at https://packaging.python.org/en/latest/specifications/binary-distribution-format/."""
    # A wheel's name is split at hyphens, and Python reads 1.0.0rc.1 as Cargo reads 1.0.0-rc.1.
    version = VERSION.replace("-", "")
    name = f"kitbag-{version}"
    tag = f"py3-none-{target.wheel_platform(binary)}"
    metadata = (
        f"Metadata-Version: 2.4\nName: kitbag\nVersion: {version}\nSummary: {DESCRIPTION}\n"
        f"License-Expression: {LICENSE}\nLicense-File: LICENSE\nDescription-Content-Type: text/markdown\n\n"
    )
    about = {
        "METADATA": metadata.encode() + DOCUMENTS["README.md"],
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: kitbag\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
        "licenses/LICENSE": DOCUMENTS["LICENSE"],
    }
    files = {f"{name}.data/scripts/{target.program}": binary.read_bytes(), **inside(f"{name}.dist-info", about)}
    rows = []
    for file, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
        rows.append(f"{file},sha256={digest},{len(content)}\n")
    record = f"{name}.dist-info/RECORD"
    files[record] = "".join([*rows, f"{record},,\n"]).encode()
    return write_zip(out / f"{name}-{tag}.whl", files)


def npm_package(name: str, program: str, content: bytes, fields: Mapping[str, object], out: Path) -> Path:
    manifest = {"name": name, "version": VERSION, "description": DESCRIPTION, "license": LICENSE}
    text = json.dumps({**manifest, "bin": {"kitbag": program}, **fields}, indent=2) + "\n"
    files = {"package.json": text.encode(), program: content, **DOCUMENTS}
    return write_tar(out / f"{name}-{VERSION}.tgz", inside("package", files))


def npm_platform(binary: Path, target: Target, out: Path) -> Path:
    """Writes the package of one platform, which npm installs only there."""
    fields = {"os": [target.system], "cpu": [target.processor]}
    if target.libc:
        fields["libc"] = [target.libc]
    name = f"kitbag-{target.system}-{target.processor}"
    return npm_package(name, target.program, binary.read_bytes(), fields, out)


def npm_launcher(out: Path) -> Path:
    """Writes the package `kitbag`, which finds the one of its platform."""
    # It names only the platforms that were built, since anyone could publish under another's name.
    suffix = f"-{VERSION}.tgz"
    built = [file.name.removesuffix(suffix) for file in sorted(out.glob(f"kitbag-[a-z]*{suffix}"))]
    if not built:
        raise PackagingError(f"{out} has no platform's npm package of {VERSION}")
    fields = {"optionalDependencies": dict.fromkeys(built, VERSION)}
    return npm_package("kitbag", LAUNCHER, (ROOT / "packaging/npm" / LAUNCHER).read_bytes(), fields, out)
