"""Files that are written whole or not at all, and files that may have changed."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_WRITE_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO

Stamps = dict[str, list[int] | None]


@contextmanager
def naming(path: Path, *, partial: Path | None = None) -> Iterator[None]:
    """Have a failure to write name `path`. The system names no file, or only the `partial` one."""
    try:
        yield
    except OSError as error:
        unnamed = error.filename is None and error.errno in _WRITE_ERRORS
        if unnamed or (partial is not None and error.filename == str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which becomes `path` if the block succeeds."""
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        with naming(path, partial=partial):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_new(path: Path, text: str) -> None:
    """Write a text file that must not exist yet, and leave nothing of it if that fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(exist_ok=False)  # which claims the name
    try:
        with replacing(path) as file:
            file.write_text(text, "utf-8")
    except BaseException:
        path.unlink()
        raise


def stamps_of(files: Iterable[str | Path]) -> Stamps:
    """Values that change when one of these files is written, replaced, made or deleted."""
    stamps: Stamps = {}
    for file in files:
        stamps[str(file)] = None
        with suppress(OSError):
            status = Path(file).stat()
            stamps[str(file)] = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return stamps


def require_unused(folder: Path, advice: str) -> None:
    """Hidden files do not count: a killed command may have left one."""
    if folder.exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise FileExistsError(f"{folder} exists and is not an empty folder: {advice}")
