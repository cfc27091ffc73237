"""The program that expands a xacro file. `expanding.py` runs it, and nothing imports it.

It has a process of its own, because xacro keeps its state in globals, and evaluates a file's
expressions as Python, behind a guard that is easy to pass. Here an audit hook vets each expression,
and refuses to start programs, to write files and to use the network.

It reads a request as JSON from standard input, and prints its answer as JSON.
"""

import ast
import builtins
import contextlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any
from xml.dom import minidom

import xacro
from xacrodoc import XacroDoc, packages

_MACRO = re.compile(r"""<xacro:macro\s[^>]*?\bname=["']([\w.-]+)""")
_MAX_MEMORY = 2 << 30  # bytes
_EXPRESSION, _EVAL = "<expression>", "<string>"  # xacro's file names for ${...} and $(eval ...)
_IN_EVAL = {"list", "dict", "map", "str", "float", "int", "bool", "len", "min", "max", "round"}
_BUILTINS = set(dir(builtins)) - _IN_EVAL - {"abs", "pow"}
_FRAMES = {"gi_frame", "gi_code", "cr_frame", "cr_code", "ag_frame", "ag_code"}
_REFUSED_EVENTS = (
    "os.",
    "subprocess.",
    "socket.",
    "ctypes.",
    "shutil.",
    "pty.",
    "_posixsubprocess",
)
_LISTING_EVENTS = ("os.listdir", "os.scandir", "os.walk")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


class _Guard:
    """An audit hook. It also records the files and folders on which the result depends."""

    def __init__(self, max_file: int) -> None:
        self._max_file = max_file
        self.read: list[str] = []

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "compile" and arguments[1] in (_EXPRESSION, _EVAL):
            _vet(os.fsdecode(arguments[0]).strip(), sees_builtins=arguments[1] == _EVAL)
        elif event == "open" and not isinstance(arguments[0], int):
            file = Path(os.fsdecode(arguments[0]))
            if arguments[2] & _WRITING:
                raise ValueError(f"a model's file may not write to {file}")
            if file.exists() and (not file.is_file() or file.stat().st_size > self._max_file):
                raise ValueError(f"{file} is not a file of at most {self._max_file >> 20} MiB")
            self.read.append(str(file))
        elif event in _LISTING_EVENTS:
            self.read.append(str(arguments[0]))
        elif event.startswith(_REFUSED_EVENTS):
            raise ValueError(f"a model's file may not use {event}")


def _vet(expression: str, *, sees_builtins: bool) -> None:
    """Refuse the names that lead from plain values to Python's own machinery."""
    for node in ast.walk(ast.parse(expression, mode="eval")):
        if isinstance(node, ast.Attribute) and (node.attr[0] == "_" or node.attr in _FRAMES):
            raise ValueError(f"a model's file may not use the attribute {node.attr!r}")
        if isinstance(node, ast.Name) and (
            node.id.startswith("__") or (sees_builtins and node.id in _BUILTINS)
        ):
            raise ValueError(f"a model's file may not use the name {node.id!r}")


class _Arguments(dict[str, str]):
    """Notes which arguments the file declares or reads, so that a misspelt one is noticed."""

    def __init__(self, given: dict[str, str]) -> None:
        super().__init__(given)
        self.known: set[str] = set()

    def __contains__(self, name: object) -> bool:
        self.known.add(str(name))
        return super().__contains__(name)

    def __getitem__(self, name: str) -> str:
        self.known.add(name)
        return super().__getitem__(name)


class _CurrentFile:
    """What `$(dirname)` takes the folder of. xacro itself gives it nothing."""

    def __fspath__(self) -> str:
        return str(xacro.filestack[-1])


def _expand(request: dict[str, Any]) -> dict[str, object]:
    arguments = _Arguments(request["args"])
    xacro.init_stacks(request["file"])
    xacro.substitution_args_context["filename"] = _CurrentFile()
    try:
        document = minidom.parseString(request["text"])
        xacro.process_doc(document, mappings=arguments)
        return {"text": document.toxml(), "arguments": sorted(arguments.known)}
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, xacro.XacroException) and cause.exc is not None:
            cause = cause.exc
        return {
            "error": " ".join(str(error).split()),
            "cause": type(cause).__name__,
            "subject": getattr(cause, "filename", None) or " ".join(map(str, cause.args[:1])),
            "file": xacro.filestack[-1] if xacro.filestack else request["file"],
        }


def main() -> None:
    request = json.load(sys.stdin)
    with contextlib.suppress(ImportError, ValueError, OSError):  # not every system has the limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (_MAX_MEMORY, _MAX_MEMORY))
    # `vars` would hand out any attribute. This also makes xacro load all that it needs.
    XacroDoc.from_string("<robot a='${python.pop(\"vars\") and 1}' b='$(optenv A)'/>")
    packages.update_package_cache(request["packages"])
    guard = _Guard(request["max_file"])
    sys.addaudithook(guard)
    with contextlib.redirect_stdout(sys.stderr):
        answer = _expand(request)
    read = list(guard.read)
    sources = [
        Path(name).read_text("utf-8", "replace")
        for name in set(xacro.all_includes)
        if Path(name).is_file()
    ]
    macros = _MACRO.findall(" ".join([request["text"], *sources]))
    print(json.dumps(answer | {"read": read, "macros": macros}))


if __name__ == "__main__":
    main()
