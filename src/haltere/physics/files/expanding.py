"""Expand xacro's macros, `${...}` and `$(...)`, without ROS."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

from haltere._util.files import Stamps, stamps_of
from haltere._util.names import unknown
from haltere.physics.files.changes import Changes
from haltere.physics.files.finder import Finder, declared_name
from haltere.physics.files.model_file import ModelFile
from haltere.physics.files.text import MAX_FILE, parse
from haltere.physics.files.urdf import SIMULATED

MAX_SECONDS = 15

_PROGRAM = Path(__file__).with_name("xacro_process.py")
_FIND = re.compile(r"\$\(find\s+([\w.-]+)\s*\)")
_SUBSTITUTION = re.compile(r"\$[({]")
# Where a package is said to be until a file in it is needed. Most are named only for Gazebo.
_NOWHERE = Path("/package-not-found").absolute().as_posix()
_XACROS_OWN = "arg", "attribute", "element", "if", "insert_block", "property", "unless"
_URDFS_OWN = {*SIMULATED, "gazebo", "transmission", "ros2_control", "sensor"}
_MAX_ATTEMPTS = 40  # each finds one more package
_ADVICE = {
    "ArgException": "the argument {0!r} has no value: pass ModelFile(path, args={{{0!r}: VALUE}})",
    "RecursionError": "a macro or an include calls itself without end",
    "MemoryError": "it needs more than 2 GiB of memory",
}

Answer = dict[str, Any]
"""What `xacro_process.py` prints."""

_remembered: dict[Path, tuple[object, Stamps, Answer]] = {}  # the last expansion of each file


def has_xacro(root: Element) -> bool:
    return any(
        element.tag.startswith("xacro:") or any(map(_SUBSTITUTION.search, element.attrib.values()))
        for element in root.iter()
    )


def drop_undefined_macros(root: Element, changes: Changes) -> None:
    """An old xacro passed calls of unknown macros on into the URDF, where ROS ignores them."""
    if any(element.tag in ("xacro:macro", "xacro:include") for element in root.iter()):
        return
    for parent in list(root.iter()):
        for child in list(parent):
            prefix, _, name = child.tag.partition(":")
            if prefix == "xacro" and name not in _XACROS_OWN:
                parent.remove(child)
                changes.note("Calls of macros that are not defined are left out", name)


def expand(root: Element, file: Path, source: ModelFile, finder: Finder) -> Element:
    """The plain tree. Starting a process is slow, so the result is kept while its files stay."""
    prefixed = (name for element in root.iter() for name in (element.tag, *element.attrib))
    for prefix in sorted({name.partition(":")[0] for name in prefixed if ":" in name}):
        if prefix not in ("xml", "xmlns"):
            root.attrib.setdefault(f"xmlns:{prefix}", prefix)  # files forget to declare them
    text = tostring(root, "unicode")
    args = {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in source.args.items()
    }
    inputs = text, args, finder.given, dict(os.environ), Path.cwd()
    before, stamps, answer = _remembered.get(file, (None, {}, {}))
    if before != inputs or stamps_of(stamps) != stamps:
        answer = _expanded(text, file, args, finder)
        _remembered[file] = inputs, stamps_of(answer["read"]), answer
    for name in args.keys() - answer["arguments"]:
        raise ValueError(f"{file}: {unknown('xacro argument', name, answer['arguments'])}")
    plain = parse(answer["text"].replace(_NOWHERE, "package:/"), file)
    for name in sorted({child.tag for child in plain} & set(answer["macros"]) - _URDFS_OWN):
        raise ValueError(f"{file}: xacro no longer expands <{name}>; call it as <xacro:{name}>")
    return plain


def _expanded(text: str, file: Path, args: dict[str, str], finder: Finder) -> Answer:
    """xacro cannot ask us where a package is. So it runs again whenever it has missed one."""
    packages = {name: _folder_of(name, finder) for name in (*_FIND.findall(text), *finder.given)}
    request = {"text": text, "file": str(file), "args": args, "max_file": MAX_FILE}
    for _ in range(_MAX_ATTEMPTS):
        answer = _run(request | {"packages": packages}, file)
        if "error" not in answer:
            return answer
        cause, subject = answer["cause"], answer["subject"]
        if cause == "PackageNotFoundError":
            packages[subject] = _folder_of(subject, finder)
        elif cause == "FileNotFoundError" and subject.startswith(_NOWHERE):
            package, _, inside = subject.removeprefix(f"{_NOWHERE}/").partition("/")
            finder.find("file", f"package://{package}/{inside}")  # it raises if there is none
            # A folder that says that it is another package does not lend its macros to this one.
            roots = [
                root
                for root in finder.package_folders(package)
                if (root / inside).exists() and declared_name(root) is None
            ]
            if not roots:
                advice = f"pass ModelFile(path, packages={{{package!r}: FOLDER}})"
                raise FileNotFoundError(f"{file} needs the package {package!r}: {advice}")
            packages[package] = str(roots[0])
        else:
            break
    where = "" if answer["file"] == str(file) else f" (in {answer['file']})"
    message = _ADVICE[cause].format(subject) if cause in _ADVICE else answer["error"][:1000]
    kind = FileNotFoundError if cause == "FileNotFoundError" else ValueError
    raise kind(f"cannot expand {file}: {message}{where}")


def _folder_of(package: str, finder: Finder) -> str:
    folders = finder.named_folders(package)
    return str(folders[0]) if folders else f"{_NOWHERE}/{package}"


def _run(request: dict[str, object], file: Path) -> Answer:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-B", _PROGRAM],
            input=json.dumps(request).encode(),
            capture_output=True,
            timeout=MAX_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ValueError(f"cannot expand {file}: it takes more than {MAX_SECONDS} s") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ValueError(f"cannot expand {file}: xacro ended with status {done.returncode}. {said}")
    if len(done.stdout) > MAX_FILE:
        raise ValueError(f"cannot expand {file}: the result is over {MAX_FILE >> 20} MiB")
    return json.loads(done.stdout)
