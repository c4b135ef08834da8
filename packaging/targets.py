"""The systems and processors that kitbag is packaged for, and what each package format calls them."""

from __future__ import annotations

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

# This is the first macOS that runs on both of Apple's processors.
OLDEST_MACOS = "11.0"
# The keys are parts of Rust's target names, and the values are Node's names.
SYSTEMS = {"linux": "linux", "apple": "darwin", "windows": "win32"}
PROCESSORS = {"x86_64": "x64", "aarch64": "arm64"}
# These are the first bytes of a program on each system.
SIGNATURES = {"linux": b"\x7fELF", "darwin": b"\xcf\xfa\xed\xfe", "win32": b"MZ"}


class PackagingError(Exception):
    """A failure that is reported by its message alone."""


@dataclass(frozen=True)
class Target:
    """One of Rust's targets, with Node's names for its system and processor."""

    triple: str
    system: str
    processor: str

    @classmethod
    def parse(cls, triple: str) -> Target:
        parts = triple.split("-")
        systems = [SYSTEMS[part] for part in parts if part in SYSTEMS]
        if not systems or parts[0] not in PROCESSORS:
            raise PackagingError(f"{triple} is not a target for Linux, macOS or Windows on x86_64 or aarch64")
        return cls(triple, systems[0], PROCESSORS[parts[0]])

    @property
    def is_windows(self) -> bool:
        return self.system == "win32"

    @property
    def program(self) -> str:
        return "kitbag.exe" if self.is_windows else "kitbag"

    @property
    def libc(self) -> str | None:
        """Names the C library as npm does, which tells them apart only on Linux."""
        if self.system != "linux":
            return None
        return "musl" if self.triple.endswith("musl") else "glibc"

    def check(self, binary: Path) -> None:
        """Refuses a binary for another system, which would be packaged under the wrong name."""
        with binary.open("rb") as file:
            if not file.read(4).startswith(SIGNATURES[self.system]):
                raise PackagingError(f"{binary} is not a program for {self.triple}; name its own with --target")

    def wheel_platform(self, binary: Path) -> str:
        """Returns the wheel's platform tag, by which pip and uv refuse a system that is too old."""
        processor = self.triple.split("-")[0]
        is_arm = processor == "aarch64"
        if self.is_windows:
            return "win_arm64" if is_arm else "win_amd64"
        if self.system == "darwin":
            return f"macosx_{OLDEST_MACOS.replace('.', '_')}_{'arm64' if is_arm else processor}"
        if self.libc == "musl":
            return f"musllinux_1_2_{processor}"
        return f"manylinux_2_{needed_glibc(binary)}_{processor}"


def needed_glibc(binary: Path) -> int:
    """Returns the minor version of the oldest glibc 2 that can run the binary."""
    listing = subprocess.check_output(["readelf", "--version-info", binary], text=True)
    asked = [int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", listing)]
    # Rust's standard library needs 2.17, whatever symbols it asks for.
    return max([17, *asked])
