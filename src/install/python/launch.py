"""Runs a Python toolkit from its folder: launch.py FOLDER FILE SCRIPT [ARGUMENT...].

FILE is the entry, or empty when SCRIPT (`module:function`) is. A SCRIPT with no module names the
server in FILE, or the function that makes it, as `fastmcp run` takes them.
"""

from __future__ import annotations

import importlib
import io
import os
import re
import select
import sys
import types
from pathlib import Path
from typing import Any

IMPORTS_SDK = re.compile(rb"^\s*(from|import)\s+(mcp|fastmcp)\b", re.MULTILINE)
IMPORTS_RELATIVELY = re.compile(rb"^\s*from\s+\.", re.MULTILINE)
RUNS_WHEN_MAIN = re.compile(rb"^if\s+__name__\s*==", re.MULTILINE)
CALLS_RUN = re.compile(rb"^[^#\n]*\.run\w*\(", re.MULTILINE)
SERVER_CLASSES = {"FastMCP", "MCPServer"}
# A copy, since the SDK closes or redirects the original.
STDIN = os.dup(0)


def run_file(folder: Path, file: Path) -> types.ModuleType:
    """Runs it as `python FILE` would, or as `python -m` would if it imports from its package."""
    source = file.read_bytes()
    parts = file.parent.relative_to(folder).parts
    root = folder
    if len(parts) > 1 and parts[0] == "src" and b"from src" not in source:
        root, parts = folder / "src", parts[1:]
    package = ".".join(parts)
    module = types.ModuleType("__main__")
    module.__file__ = sys.argv[0] = str(file)
    names_package = parts and re.search(rf"(from|import) {re.escape(parts[0])}\b".encode(), source)
    if IMPORTS_RELATIVELY.search(source) or names_package:
        sys.path.insert(0, str(root))
        if not package:
            package = "__toolkit__"
            sys.modules[package] = types.ModuleType(package)
            sys.modules[package].__path__ = [str(folder)]
        module.__package__ = package
    else:
        sys.path.insert(0, str(file.parent))
    sys.modules["__main__"] = module
    exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
    return module


def run_script(folder: Path, script: str) -> None:
    """Does what the wrapper that an installer writes for it would."""
    module, _, attributes = script.partition("[")[0].partition(":")
    top = module.strip().partition(".")[0]
    for root in (folder, folder / "src"):
        if (root / top / "__init__.py").exists() or (root / f"{top}.py").exists():
            sys.path.insert(0, str(root))
    sys.argv[0] = top
    target: object = importlib.import_module(module.strip())
    for attribute in filter(None, attributes.strip().split(".")):
        target = getattr(target, attribute)
    if is_server(target) or not callable(target):
        serve(target)
        return
    result = awaited(target())
    if not is_server(result):
        sys.exit(result)
    if host_is_waiting():
        serve(result)


def run_object(file: Path, name: str) -> None:
    """Imports the file, so its `__main__` block does not run, and serves what it defines."""
    module = sys.modules["server_module"] = types.ModuleType("server_module")
    module.__file__ = sys.argv[0] = str(file)
    sys.path.insert(0, str(file.parent))
    exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(module))
    usual = (vars(module).get(key) for key in ("mcp", "server", "app"))
    server = getattr(module, name) if name else next(filter(is_server, usual), None)
    if callable(server) and not is_server(server):
        server = awaited(server())
    if server is None:
        sys.exit(f"{file} has no `mcp`, `server` or `app`: name its server as `entrypoint`")
    server.run(transport="stdio")


def awaited(result: object) -> Any:
    if not isinstance(result, types.CoroutineType):
        return result
    import asyncio

    return asyncio.run(result)


def is_server(value: object) -> bool:
    return any(
        base.__name__ in SERVER_CLASSES and base.__module__.startswith(("mcp.", "fastmcp."))
        for base in type(value).__mro__
    )


def serve(server: object) -> None:
    getattr(server, "run")()  # noqa: B009 - the SDK is not there to be imported for its type


def host_is_waiting() -> bool:
    """A server that did run has returned because its input ended."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        try:
            _winapi.PeekNamedPipe(msvcrt.get_osfhandle(STDIN), 0)
        except BrokenPipeError:
            return False
        return True
    else:
        poll = select.poll()
        poll.register(STDIN, select.POLLIN)
        return not any(events & select.POLLHUP for _, events in poll.poll(0))


def report(
    kind: type[BaseException], error: BaseException, trace: types.TracebackType | None
) -> None:
    """Starts a traceback in the toolkit's code, as it would start without this file."""
    plumbing = (__file__, importlib.__file__, "<frozen")
    while trace and trace.tb_frame.f_code.co_filename.startswith(plumbing):
        trace = trace.tb_next
    sys.__excepthook__(kind, error.with_traceback(trace), trace)


def main() -> None:
    folder, entry, script = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    del sys.argv[1:4]
    # Last, so that the toolkit's modules are found without hiding anyone else's.
    own = str(Path(__file__).parent)
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != os.path.realpath(own)]
    sys.path += [str(folder), str(folder / "src"), own]
    if not entry:
        run_script(folder, script)
        return

    file = folder / entry
    if script.startswith(":"):
        run_object(file, script[1:])
        return

    source = file.read_bytes()
    names = vars(run_file(folder, file))
    if not host_is_waiting() or (RUNS_WHEN_MAIN.search(source) and CALLS_RUN.search(source)):
        return

    # It has returned without serving: it only defines its server, or it is a placeholder.
    servers = [names.get(name) for name in ("mcp", "server", "app", *reversed(list(names)))]
    server = next(filter(is_server, servers), None)
    others = [other for other in folder.glob("*.py") if IMPORTS_SDK.search(other.read_bytes())]
    if script and (server is None or CALLS_RUN.search(source)):
        run_script(folder, script)
    elif server is not None:
        serve(server)
    elif len(others) == 1 and others != [file]:
        sys.argv[1:1] = [str(folder), others[0].name, ""]
        main()


if __name__ == "__main__":
    # The toolkit takes this module's name, which must not be the end of it.
    sys.modules["__launcher__"] = sys.modules[__name__]
    sys.excepthook = report
    # Python holds back what is printed to a pipe, so the log would get it only at the exit.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    main()
