"""`Library`: the PROTOs that a project has as files."""

from contextlib import suppress
from pathlib import Path

from haltere.supervisor.wbt.syntax import Parser, Proto
from haltere.supervisor.wbt.tokens import Where, text_of


def local_file(address: str, folder: Path) -> Path | None:
    """The file that a URL names, if it is here: not Webots' own, and not on the web."""
    file = folder / address.replace("\\", "/")
    with suppress(OSError):  # a name may be too long
        return file if "://" not in address and file.is_file() else None
    return None


class Library:
    """Finds a PROTO by its `EXTERNPROTO` line, or else by its name under the folder `protos`."""

    def __init__(self, project: Path | None) -> None:
        self._project = project
        self._protos: dict[str, Proto] = {}
        self._addresses: dict[str, str] = {}
        self._files: dict[str, Path] = {}
        self._by_name: dict[str, Path] | None = None

    def learn(self, parser: Parser, folder: Path) -> None:
        """Take in what a text defines and declares."""
        self._protos |= parser.protos
        for address in parser.externs:
            name = address.replace("\\", "/").rpartition("/")[2].removesuffix(".proto")
            self._addresses.setdefault(name, address)
            if file := local_file(address, folder):
                self._files.setdefault(name, file)

    def address(self, name: str) -> str:
        return self._addresses.get(name, "")

    def find(self, name: str) -> Proto | None:
        if name not in self._protos and (file := self._file(name)):
            parser = Parser(text_of(file), str(file))
            parser.statements()
            if name not in parser.protos:
                raise Where(str(file), 1).error(f"the file does not define the PROTO {name}")
            self.learn(parser, file.parent)
        return self._protos.get(name)

    def _file(self, name: str) -> Path | None:
        if name in self._files or self._project is None:
            return self._files.get(name)
        if self._by_name is None:
            files = sorted((self._project / "protos").rglob("*.proto"), reverse=True)
            self._by_name = {file.stem: file for file in files}
        return self._by_name.get(name)
