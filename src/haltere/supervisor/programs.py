"""Controllers that block in loops of their own, each on a stack of its own in one thread."""

import contextlib
import os
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from importlib.machinery import SourceFileLoader
from pathlib import Path

from greenlet import getcurrent, greenlet

from haltere.supervisor.lockstep import Lockstep

Modules = dict[str, types.ModuleType | None]
CURRENT: ContextVar["Program"] = ContextVar("program")
"""The controller that a new `Robot` belongs to."""
_OVERTIME = 100  # steps that a controller may take after the end


class Program:
    """One controller. Without a `main` it is the caller's own code, whose steps run the others.

    Attributes:
        robot: The name of its body, or `None` until its `Robot` has chosen one.
        wake: The tick at which its step ends.
    """

    def __init__(
        self, lockstep: Lockstep, robot: str | None, main: Callable[[], object] | None = None
    ) -> None:
        self.lockstep = lockstep
        self.robot = robot
        self.main = self._start = main
        self.wake = 0
        self.has_robot = False
        self.supervises = False
        self._overtime = 0
        self._is_dismissed = False
        self._stack = None if main is None else greenlet(self._run)
        lockstep.add(self)

    @contextlib.contextmanager
    def constructing(self) -> Iterator[None]:
        token = CURRENT.set(self)
        try:
            yield
        finally:
            CURRENT.reset(token)

    def wait(self, ticks: int) -> int:
        """Let so much time pass. Returns -1 if the run has ended instead."""
        lockstep = self.lockstep
        if lockstep.status is not None or self._is_dismissed:
            self._overtime += 1
            if self._overtime > _OVERTIME:
                raise SystemExit
            return -1
        clock = lockstep.clock
        self.wake = clock.tick + ticks
        if self._stack is None:
            while self.wake > clock.tick:
                lockstep.take_turns()
                lockstep.advance()
        elif ticks:
            self._caller.switch()
        return 0 if lockstep.status is None and not self._is_dismissed else -1

    def resume(self, *, stopping: bool = False) -> None:
        """Run it until it waits or ends. What it raises is raised here."""
        if (stack := self._stack) is not None:
            self._caller = stack.parent = getcurrent()
            stack.throw() if stopping else stack.switch()

    def again(self) -> "Program":
        """Another that will run it from the start. This one must have left the lockstep."""
        if self._start is None:
            raise ValueError("the supervisor that as_gymnasium steps cannot be restarted")
        return Program(self.lockstep, self.robot, self._start)

    def dismiss(self) -> None:
        """Its step returns -1, so that it can clean up and end."""
        if self._stack:
            self._is_dismissed = True
            self.resume()

    def stop(self) -> None:
        if self._stack:  # has begun, and not ended
            self.resume(stopping=True)

    def _run(self) -> None:
        CURRENT.set(self)
        try:
            if self.main is not None:
                self.main()
        except SystemExit as exit:
            if exit.code:
                raise
        finally:
            self.main = None


class Script(Program):
    """A file that runs as `__main__`. Its sibling modules are its own, as in its own process.

    Args:
        arguments: For a controller that a world names. Such a one works in its own folder.
    """

    def __init__(
        self,
        lockstep: Lockstep,
        robot: str | None,
        file: str | os.PathLike[str],
        arguments: Sequence[str] | None = None,
    ) -> None:
        path = Path(file).expanduser().absolute()
        if not path.is_file():
            raise FileNotFoundError(f"no script at {path}")
        self._path = str(path)
        self._folder = str(path.parent)
        self._arguments = arguments
        self._argv = [str(path), *(arguments or ())]
        self._directory = None if arguments is None else os.path.realpath(path.parent)
        files = [each.stem for each in path.parent.glob("*.py")]
        folders = [each.name for each in path.parent.iterdir() if each.name.isidentifier()]
        self._siblings = {*files, *folders} - {"haltere"}
        # What is loaded already stays, unless it is a module of that name from another folder.
        installed = sys.prefix, sys.base_prefix
        self._own: Modules = {
            name: None
            for name in files
            if (origin := getattr(sys.modules.get(name), "__file__", None))
            and not origin.startswith(installed)
        }
        self._own |= {
            name: module
            for name, module in lockstep.aliases.items()
            if name.partition(".")[0] not in self._siblings
        }
        self._own["__main__"] = types.ModuleType("__main__")
        super().__init__(lockstep, robot, self._execute)

    def again(self) -> "Script":
        return Script(self.lockstep, self.robot, self._path, self._arguments)

    def resume(self, *, stopping: bool = False) -> None:
        modules, argv = sys.modules, sys.argv
        directory = self._directory and os.getcwd()  # noqa: PTH109, as a Path is slower
        if directory != self._directory:
            os.chdir(self._directory or ".")
        outer = exchange(self._own)
        count, sys.argv = len(modules), self._argv
        sys.path.insert(0, self._folder)
        try:
            super().resume(stopping=stopping)
        finally:
            if self._folder in sys.path:
                sys.path.remove(self._folder)
            for name in list(modules)[count:] if len(modules) != count else ():
                if self._is_sibling(name):
                    outer.setdefault(name, None)
            self._own, self._argv, sys.argv = exchange(outer), sys.argv, argv
            if directory:
                self._directory = os.getcwd()  # noqa: PTH109
                if directory != self._directory:
                    os.chdir(directory)

    def _is_sibling(self, name: str) -> bool:
        if (top := name.partition(".")[0]) not in self._siblings or top not in sys.modules:
            return False
        about = vars(sys.modules[top])
        places = about.get("__path__") or [about.get("__file__") or ""]
        return any(str(Path(place).parent) == self._folder for place in places)

    def _execute(self) -> None:
        names, loader = vars(sys.modules["__main__"]), SourceFileLoader("__main__", self._path)
        names["__file__"] = self._path
        exec(loader.source_to_code(loader.get_data(self._path), self._path), names)


def binding(argument: str | os.PathLike[str]) -> tuple[str | None, str]:
    """The robot, if any, and the file of `script.py` or `ROBOT=script.py`."""
    robot, equals, file = (text := os.fspath(argument)).partition("=")
    return (robot, file) if equals and not Path(text).is_file() else (None, text)


def exchange(given: Modules) -> Modules:
    """Put these into `sys.modules`, where `None` takes one out, and return what was there."""
    modules = sys.modules
    before: Modules = {}
    for name, module in given.items():
        before[name] = modules.pop(name, None)
        if module is not None:
            modules[name] = module
    return before
