"""Installs the programs and packages that the tests need, and prints the folder of each.

Usage: fetch_tools.py FOLDER [NAME...]. With no name, it installs all of them under FOLDER.
The tests ask for each at its first use. CI asks for them earlier, while Rust builds.
"""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

UV = "uv==0.14.0"
FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"
ROOT = Path(sys.argv[1]).resolve()


def run(folder: Path, *command: str | Path, **variables: str) -> None:
    """Runs a command with its output on stderr, since stdout is for the folders."""
    subprocess.run(command, cwd=folder, env=os.environ | variables, stdout=sys.stderr, check=True)


def once(name: str, recipe: str, make: Callable[[Path], None]) -> Path:
    """Makes the folder `name` once for each recipe, however many processes ask for it."""
    folder = ROOT / name
    stamp = folder / ".made"
    # A virtual environment holds its own path, so a folder that has moved is made again.
    recipe = f"{folder}\n{recipe}"
    ROOT.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text(encoding="utf-8") != recipe:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            stamp.write_text(recipe, encoding="utf-8")
    return folder


def contents(*fixtures: str) -> str:
    return "".join((FIXTURES / name).read_text(encoding="utf-8") for name in fixtures)


def python_bin() -> Path:
    """A folder with `python3`, `uv` and `uvx`."""
    own_uv = shutil.which("uv") or ""

    def make(folder: Path) -> None:
        if not own_uv:
            run(folder, sys.executable, "-m", "venv", "venv")
            run(folder, folder / "venv/bin/pip", "install", "--quiet", UV)
        uv = Path(own_uv or folder / "venv/bin/uv")
        (folder / "python3").symlink_to(sys.executable)
        (folder / "uv").symlink_to(uv)
        (folder / "uvx").symlink_to(uv.with_name("uvx"))

    return once("bin", f"{sys.executable} {own_uv} {UV}", make)


def sdk_python() -> Path:
    """A virtual environment that has FastMCP and the official SDK."""
    requirements = "clients/requirements.txt"

    def make(folder: Path) -> None:
        uv = python_bin() / "uv"
        variables = {"UV_CACHE_DIR": str(ROOT / "cache-uv"), "VIRTUAL_ENV": str(folder)}
        run(folder, uv, "venv", "--quiet", "--no-project", ".", "--python", sys.executable, **variables)
        run(folder, uv, "pip", "install", "--quiet", "--compile-bytecode", "-r", FIXTURES / requirements, **variables)

    return once("sdk-python", contents(requirements), make)


def sdk_node() -> Path:
    """A folder whose `node_modules` has the official SDKs and `server-everything`."""
    files = ["clients/package.json", "clients/client.mjs"]

    def make(folder: Path) -> None:
        for name in files:
            shutil.copy(FIXTURES / name, folder)
        run(folder, "npm", "install", "--prefer-offline", "--no-audit", "--cache", ROOT / "cache-npm")

    return once("sdk-node", contents(*files), make)


def recent_node() -> Path:
    """A folder whose `bin` has Node 22. It is empty if the machine's own Node is as recent."""
    version = subprocess.check_output(["node", "--version"], text=True)

    def make(folder: Path) -> None:
        if int(version.removeprefix("v").split(".")[0]) >= 22:
            return
        conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
        if conda is None:
            sys.exit("error: this needs Node 22 or later\n  hint: install it, or micromamba to have it fetched")
        # micromamba refuses a folder that is there and holds no environment.
        folder.rmdir()
        channel = ["--override-channels", "--channel", "conda-forge"]
        run(ROOT, conda, "create", "--quiet", "--yes", "--prefix", folder, *channel, "nodejs=22")

    return once("recent-node", version, make)


def agents() -> Path:
    """A folder whose `node_modules` has the real agents and the Inspector."""
    manifest = "agents/package.json"

    def make(folder: Path) -> None:
        shutil.copy(FIXTURES / manifest, folder)
        path = f"{recent_node() / 'bin'}{os.pathsep}{os.environ['PATH']}"
        run(folder, "npm", "install", "--prefer-offline", "--no-audit", "--loglevel=error", PATH=path)

    return once("agents", contents(manifest), make)


def other_npm(version: str) -> Path:
    """A folder whose `bin` has this release of npm, and a Node that is recent enough for it."""
    path = f"{recent_node() / 'bin'}{os.pathsep}{os.environ['PATH']}"
    node = shutil.which("node", path=path)

    def make(folder: Path) -> None:
        options = ["--global", "--prefix", str(folder), "--loglevel=error", "--cache", str(ROOT / "cache-npm")]
        run(folder, "npm", "install", *options, f"npm@{version}", PATH=path)
        (folder / "bin/node").symlink_to(str(node))

    return once(f"npm-{version.split('.')[0]}", f"{node} {version}", make)


def other_uv(name: str, version: str) -> Path:
    """A folder whose `bin` has this release of `uv` and `uvx`."""

    def make(folder: Path) -> None:
        uv = python_bin() / "uv"
        options = ["--quiet", "--python", sys.executable, "--cache-dir", str(ROOT / "cache-uv")]
        run(folder, uv, "pip", "install", *options, "--target", ".", f"uv=={version}")

    return once(name, version, make)


def apps() -> Path:
    """A folder with the examples of MCP Apps, and a page that shows them with the extension's library."""
    files = ["apps/package.json", "apps/page.mjs", "apps/relay.mjs"]

    def make(folder: Path) -> None:
        for name in files:
            shutil.copy(FIXTURES / name, folder)
        run(folder, "npm", "install", "--prefer-offline", "--no-audit", "--cache", ROOT / "cache-npm")
        run(folder, folder / "node_modules/.bin/esbuild", "page.mjs", "--bundle", "--outfile=page.bundle.js")

    return once("apps", contents(*files), make)


TOOLS: dict[str, Callable[[], Path]] = {
    "bin": python_bin,
    "sdk-python": sdk_python,
    "sdk-node": sdk_node,
    "recent-node": recent_node,
    "agents": agents,
    "npm-10": lambda: other_npm("10.9.11"),
    "npm-12": lambda: other_npm("12.2.3"),
    "uv-too-old": lambda: other_uv("uv-too-old", "0.6.14"),
    "uv-oldest": lambda: other_uv("uv-oldest", "0.6.15"),
    "uv-newest": lambda: other_uv("uv-newest", "0.14.0"),
    "apps": apps,
}
for wanted in sys.argv[2:] or TOOLS:
    print(TOOLS[wanted]())
