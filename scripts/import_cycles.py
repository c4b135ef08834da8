"""Fails if files under src/ import each other in a circle. Re-exports count as their origin."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Name = tuple[str, ...]


def read_modules() -> dict[Name, str]:
    """Each file's text without its tests, by its module's path."""
    modules = {}
    for file in Path("src").rglob("*.rs"):
        parts = file.with_suffix("").parts[1:]
        if "tests" not in parts and "fuzzing" not in parts:
            text = re.split(r"#\[cfg\(.*test.*\n.*mod \w+ \{", file.read_text(encoding="utf-8"))[0]
            modules[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = text
    return modules


def paths_in(tree: str) -> Iterator[Name]:
    """The paths of a `use` tree, such as `a::{b, c::d}`."""
    prefixes: list[Name] = [()]
    for path, end in re.findall(r"([^{},]*)([{},]|$)", tree):
        names = tuple(re.findall(r"\w+", path.split(" as ")[0]))
        if end == "{":
            prefixes.append(prefixes[-1] + names)
        elif names:
            yield prefixes[-1] + names
        if end == "}":
            prefixes.pop()


def uses(module: Name) -> Iterator[tuple[bool, Name]]:
    """The paths into this crate that a module uses, and whether each is re-exported."""
    for public, tree in re.findall(r"^\s*(pub\S* )?use ([^;]*);", MODULES[module], re.MULTILINE):
        for path in paths_in(tree):
            rest = tuple(name for name in path if name not in ("crate", "super", "self"))
            if path[0] == "crate":
                yield bool(public), rest
            elif path[0] in ("super", "self") or module + path[:1] in MODULES:
                yield bool(public), module[: len(module) - path.count("super")] + rest


def origin(path: Name) -> Name:
    """The module that defines what `path` names."""
    module = next(path[:length] for length in range(len(path), -1, -1) if path[:length] in MODULES)
    item = path[len(module) :][:1]
    sources = (used for _, used in uses(module) if used[-1:] == item and used != path)
    return next(map(origin, sources), module)


MODULES = read_modules()
imports = {it: {origin(path) for public, path in uses(it) if not public} - {it} for it in MODULES}
try:
    TopologicalSorter(imports).prepare()
except CycleError as error:
    sys.exit("error: an import cycle: " + " <- ".join("::".join(it) for it in error.args[1]))
