"""The words, numbers and brackets of a world or a PROTO, each with its line."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MAX_BYTES = 200 * 2**20
_OLDEST = "R2022a"
_HEADER = re.compile(r"\s*#VRML_(?:SIM|OBJ)\s+(\S+)")
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?![\w.+-])"
# A run of numbers is one token, since a mesh has millions.
_TOKEN = re.compile(
    rf"""(?P<space>(?:[\s,]+|\#.*|(?<=}})\+)++)
    |(?P<numbers>(?:{_NUMBER}[\s,]*+)++)
    |(?P<string>"(?:[^"\\]++|\\[\s\S])*+")
    |(?P<template>%[<{{])
    |(?P<bracket>[][{{}}])
    |(?P<word>[^][{{}}\s,\#"\d.+-][^][{{}}\s,\#"]*)
    |(?P<damage>"|[^][{{}}\s,]+)""",
    re.VERBOSE | re.ASCII,
)


class Where(NamedTuple):
    """A place in a file, or in some other text that `file` then describes."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"

    def error(self, cause: str) -> ValueError:
        return ValueError(f"{self}: {cause}")


class Token(NamedTuple):
    """`kind` is "numbers", "string", "word", "end", or the bracket itself."""

    kind: str
    text: str
    where: Where

    def __str__(self) -> str:
        return "the end of the text" if self.kind == "end" else repr(self.text.strip()[:40])


class TemplateError(ValueError):
    """The text has a script in it."""


def text_of(path: Path) -> str:
    """A world or a PROTO, if its header is that of a release whose axes are today's."""
    if not path.is_file():
        raise FileNotFoundError(f"no file at {path}")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB")
    text = path.read_text("utf-8-sig", errors="replace")  # a comment may be in any encoding
    top = Where(str(path), 1)
    if (header := _HEADER.match(text)) is None:
        raise top.error("the file must begin like '#VRML_SIM R2025a utf8', and be saved as UTF-8")
    if not header[1].startswith("R") or header[1] < _OLDEST:
        raise top.error(
            f"the file is of Webots {header[1][:20]}, whose shapes and sensors have other axes. "
            f"Open and save it in {_OLDEST} or later"
        )
    return text


def tokens_of(text: str, file: str) -> Iterator[Token]:
    """The last is the "end", and repeats."""
    line = 1
    for found in _TOKEN.finditer(text):
        kind, written, where = found.lastgroup or "", found[0], Where(file, line)
        line += written.count("\n")
        if kind == "template":
            raise TemplateError(f"{where}: this is a template's script, and none is run")
        if kind == "damage":
            unclosed = written == '"'
            raise where.error("a string is not closed" if unclosed else f"bad number {written:.40}")
        if kind != "space" and "\ufffd" in written:
            raise where.error("this line is not UTF-8: save the file as that")
        if kind == "string":
            yield Token(kind, re.sub(r'\\(["\\])', r"\1", written[1:-1]), where)
        elif kind != "space":
            yield Token(written if kind == "bracket" else kind, written, where)
    while True:
        yield Token("end", "", Where(file, line - text.endswith("\n")))
