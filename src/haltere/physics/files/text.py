"""The text of a model's XML files, and the limit on the size of any of its files."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

MAX_FILE = 128 << 20  # bytes
_MAX_DEPTH = 100

_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_PART = re.compile(r"""<(?:include|model)\s[^<>]*?\bfile\s*=\s*(["'])([^<>]*?)\1""")
# MuJoCo's parser, unlike Python's, takes these, so files have them.
_DECLARATION = re.compile(r"\ufeff|<\?xml\s[^<>]*\?>")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w+;)")


def check_size(file: Path) -> None:
    if file.is_file() and (size := file.stat().st_size) > MAX_FILE:
        raise ValueError(
            f"{file} has {size:,} bytes; the limit for a model's files is {MAX_FILE >> 20} MiB each"
        )


def read_text(file: Path) -> str:
    """An XML file less its comments, whose lines are kept so that errors name the right one."""
    check_size(file)
    # MuJoCo passes over a comment in any encoding, so that is no reason to refuse a file.
    bare = _COMMENT.sub(lambda comment: b"\n" * comment[0].count(b"\n"), file.read_bytes())
    text = bare.decode(errors="replace").rstrip("\0")  # MuJoCo stops at a C string's end
    if "\N{REPLACEMENT CHARACTER}" in text or "\0" in text:
        raise ValueError(f"cannot read {file}: it is not UTF-8 text; save it as UTF-8")
    return text


def check_included(text: str, file: Path, folder: Path, seen: set[Path]) -> None:
    """Refuse the files that an MJCF includes, unless they are fit for MuJoCo."""
    for _, name in _PART.findall(text):
        for part in (folder / name, file.parent / name):  # MuJoCo tries both
            check_size(part)
            if part.suffix in (".xml", ".urdf") and part.is_file() and part.resolve() not in seen:
                seen.add(part.resolve())
                check_included(read_text(part), part, folder, seen)


def parse(text: str, file: Path) -> Element:
    """The tree of elements. A prefix such as `xacro:` is a plain part of a name here."""
    builder = TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(_BARE_AMPERSAND.sub("&amp;", _DECLARATION.sub("", text)), True)
    except expat.ExpatError as error:
        raise ValueError(f"cannot read {file}: its XML is broken: {error}") from None
    root = builder.close()
    level = [root]
    for _ in range(_MAX_DEPTH):
        level = [child for element in level for child in element]
    if level:
        raise ValueError(f"cannot read {file}: its elements nest more than {_MAX_DEPTH} deep")
    return root
