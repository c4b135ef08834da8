"""Fails if a file under src/ names an operating system, outside platform and the sandboxes."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

EXEMPT = ["platform", "process/sandbox", "process/isolation", "process/kernel", "install/sandbox"]

# What code must not contain, once its comments and strings have been removed.
IN_CODE = {
    r"\bcfg(_attr|_select)?!?\s*[({][^;]*?\b(unix|windows)\s*([,)]|=>)": "a system's cfg",
    r"\btarget_(os|family|vendor|env)\b": "a system's cfg",
    r"\bstd\s*::\s*(\{[^;]*?)?\bos\b": "std::os",
    r"\b(nix|libc|rustix|windows_sys|winapi)\s*(::|;|as\b)": "a system's crate",
    r"\b(unix|windows)\s*::|::\s*(unix|windows)\b": "a system's module",
    r"\bUnix(Stream|Listener|Datagram|Socket)\b": "a Unix socket",
    r"\b(Raw|Owned|Borrowed|Async|As)(Raw)?Fd\b|\b(as|from|into)_(raw_)?fd\b": "a descriptor",
    r"\.\s*(pre_exec|process_group|arg0|peer_cred)\s*\(": "a method that only Unix has",
    r"\bcanonicalize\b": "canonicalize, for which there is path_syntax::canonical",
    r"\b0o[0-7]+": "a mode number",
}
# What a string must not contain.
SYSTEM_PATH = re.compile(r"(?<![\w./-])/(proc|dev/null)\b")

# Strings, characters and comments are matched in one pass, since each can hold the others' marks.
NOT_CODE = re.compile(
    r"""
      //[^\n]* | /\*.*?\*/
    | '(\\.|[^\\'])'
    | \b[bc]?r(?P<hashes>\#*)"(?P<raw>.*?)"(?P=hashes)
    | "(?P<plain>(\\.|[^\\"])*)"
    """,
    re.DOTALL | re.VERBOSE,
)


def system_names(source: str) -> Iterator[tuple[int, str]]:
    """The line and the kind of each place at which Rust source names a system."""
    # The line breaks stay, so that the lines keep their numbers.
    code = NOT_CODE.sub(lambda removed: "\n" * removed[0].count("\n"), source)
    for pattern, kind in IN_CODE.items():
        for found in re.finditer(pattern, code):
            yield code.count("\n", 0, found.start()) + 1, kind
    for found in NOT_CODE.finditer(source):
        if SYSTEM_PATH.search(found["raw"] or found["plain"] or ""):
            yield source.count("\n", 0, found.start()) + 1, "a system's path"


def main() -> None:
    """Checks the folder src/ in the working directory."""
    files = sorted(Path("src").rglob("*.rs"))
    if not files:
        sys.exit("error: there is no Rust source under src/")
    faults = [
        f"{file}:{line}: {kind}"
        for file in files
        if not any(file.is_relative_to(Path("src", folder)) for folder in EXEMPT)
        for line, kind in system_names(file.read_text(encoding="utf-8"))
    ]
    if faults:
        sys.exit("\n".join(["error: these belong behind src/platform:", *faults]))


main()
