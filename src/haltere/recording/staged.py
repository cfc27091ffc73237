"""`StagedFile`: a file for HDF5 that is whole whenever its process is killed or its disk fills."""

import io
import threading
from pathlib import Path


class StagedFile(io.RawIOBase):
    """HDF5 changes its index in place, and a file whose index is half changed may not open.

    So what lies beyond the last commit is written first, since nothing points to it yet. Changes
    to the rest wait in memory until `commit`. A failed write is kept from HDF5, which does not
    survive one, and `send` or `commit` raises it.
    """

    def __init__(self, path: Path) -> None:
        self._file = io.FileIO(path, "x+")
        self._held: list[tuple[int, bytes]] = []
        self._committed = 0
        self._size = 0
        self._at = 0
        self._fresh: list[tuple[int, bytes]] = []
        self._sent: list[tuple[int, bytes]] = []
        self._writer: threading.Thread | None = None
        self._failure: OSError | None = None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def tell(self) -> int:
        return self._at

    def truncate(self, size: int | None = None) -> int:
        """It only grows."""
        self._size = max(self._size, self._at if size is None else size)
        return self._size

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        view, start = memoryview(buffer).cast("B"), self._at
        self._wait()
        self._file.seek(start)
        view[:] = self._file.read(len(view)).ljust(len(view), b"\0")
        for at, data in (*self._sent, *self._fresh, *self._held):
            low, high = max(at, start), min(at + len(data), start + len(view))
            if low < high:
                view[low - start : high - start] = data[low - at : high - at]
        self._at += len(view)
        return len(view)

    def write(self, buffer: memoryview) -> int:  # type: ignore[override]
        view = memoryview(buffer).cast("B")
        old = min(max(self._committed - self._at, 0), len(view))
        if old < len(view):
            self._fresh.append((self._at + old, bytes(view[old:])))
        if kept := view[:old]:
            self._held.append((self._at, bytes(kept)))
        self._at += len(view)
        self._size = max(self._size, self._at)
        return len(view)

    def send(self) -> None:
        """Start to write what is new, in a thread, which finds a core idle during each step."""
        self._hand_over()
        if self._failure is not None:
            raise self._failure
        self._writer = threading.Thread(target=self._write_sent)
        self._writer.start()

    def commit(self) -> None:
        """Call it after HDF5 has flushed.

        The superblock comes first, since it says how long the file is. Then the changes go from the
        end to the start, where the headers are that say how many rows there are.
        """
        self._hand_over()
        self._write_sent()
        if self._failure is not None:
            raise self._failure
        self._file.truncate(self._size)
        latest = {(at, len(data)): data for at, data in self._held}
        ordered = sorted(latest.items(), key=lambda item: (item[0][0] > 0, -item[0][0]))
        overlap = sum(length for _, length in latest) != _covered(list(latest))
        for at, data in self._held if overlap else ((key[0], data) for key, data in ordered):
            self._put(at, memoryview(data))
        self._held.clear()
        self._committed = self._size

    def close(self) -> None:
        self._wait()
        self._file.close()
        super().close()

    def _wait(self) -> None:
        if self._writer is not None:
            self._writer.join()

    def _hand_over(self) -> None:
        """What a failed write has left stays, since HDF5 may still read it."""
        self._wait()
        self._sent, self._fresh = self._sent + self._fresh, []

    def _write_sent(self) -> None:
        try:
            for at, data in self._sent:
                self._put(at, memoryview(data))
        except OSError as error:
            self._failure = error
        else:
            self._sent = []

    def _put(self, at: int, view: memoryview) -> None:
        self._file.seek(at)
        while view:
            view = view[self._file.write(view) :]


def _covered(spans: list[tuple[int, int]]) -> int:
    """How many bytes some starts and lengths cover."""
    total = end = 0
    for start, length in sorted(spans):
        total += max(start + length - max(start, end), 0)
        end = max(end, start + length)
    return total
