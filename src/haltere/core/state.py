"""State is declared once, on the class that holds it. Saving, loading and clearing follow.

    class Odometer(Stateful):
        saved_state = ("record", "unit")
        episode_state = {"distance": 0.0}

`saved_state` names the attributes that change. `episode_state` names the arrays, environments
first, that go back to a value when an episode starts; they are saved too. A subclass adds to the
declarations of its bases. A saved entry has its attribute's name, without a leading underscore.

What an attribute holds decides how it is loaded:

- An array or a tensor is written in place, since others may hold it, and must keep its shape.
- A part with `get_state` and `set_state`, or a list or dict of such parts, loads itself.
- Anything else is plain data, which is copied and assigned. So is a property with a setter.
"""

import copy
import functools
from collections.abc import Callable
from typing import ClassVar, Protocol, TypeGuard

from haltere._util.checks import Array, State, is_array, restore, to_numpy

STATE_FORMAT = 1


class SavedPart(Protocol):
    """Anything that saves and loads its own state."""

    def get_state(self) -> State: ...

    def set_state(self, state: State) -> None: ...


class Stateful:
    """An object whose state is what its class declares."""

    saved_state: ClassVar[tuple[str, ...]] = ()
    episode_state: ClassVar[dict[str, float]] = {}

    def get_state(self) -> State:
        """Copies of the declared state, as nested dicts and lists of arrays and plain values."""
        return state_of(self)

    def set_state(self, state: State) -> None:
        """Undo all changes since `get_state` returned `state`."""
        load_state(self, state)


def state_of(owner: object) -> State:
    """Copies of all that the class of `owner` declares."""
    return {name.lstrip("_"): _copied(getattr(owner, name)) for name in _saved(type(owner))}


def load_state(owner: object, state: State) -> None:
    """Put back what `state_of` returned."""
    for name in _saved(type(owner)):
        key = name.lstrip("_")
        if getattr(getattr(type(owner), name, None), "fset", None) is not None:
            setattr(owner, name, copy.deepcopy(state[key]))
        elif is_array(live := getattr(owner, name)) and state[key] is not None:
            restore(f"{type(owner).__name__}'s {key}", live, state[key])
        elif _is_part(live):
            live.set_state(state[key])
        elif _holds_parts(live):
            _load_parts(key, live, state[key])
        else:
            setattr(owner, name, copy.deepcopy(state[key]))


def clear_episode(owner: object, envs_idx: Array) -> None:
    """Give these environments' rows of `episode_state` their start values."""
    kind: type = type(owner)
    for name, value in _cleared(kind):
        getattr(owner, name)[envs_idx] = value


def require_declared(owner: object, num_envs: int) -> None:
    """Find a mistake in the declarations now, and not at the first checkpoint."""
    kind: type = type(owner)
    if any(isinstance(vars(base).get("saved_state"), str) for base in kind.__mro__):
        raise ValueError(f'{kind.__name__}.saved_state must be a tuple, as in ("name",)')
    for name in _saved(kind):
        if not hasattr(kind, name) and not hasattr(owner, name):
            raise ValueError(f"{kind.__name__} declares the state {name!r}, but has not set it")
    for name, _ in _cleared(kind):
        if not is_array(array := getattr(owner, name)) or array.shape[:1] != (num_envs,):
            raise ValueError(
                f"{kind.__name__}.{name} is in episode_state, so it must be an array with a row "
                "for each environment, as from env.arrays.zeros((env.num_envs, ...))"
            )


def declared_arrays(owner: object) -> list[Array]:
    """The live arrays among the declared attributes."""
    return [value for name in _saved(type(owner)) if is_array(value := getattr(owner, name))]


def load_or_restore(state: State, current: State, load: Callable[[State], None]) -> None:
    """Load `state`, or if it does not fit, go back to `current` and say why."""
    version = state.get("format_version") if isinstance(state, dict) else None
    if version != STATE_FORMAT:
        raise ValueError(
            f"the state has format_version {version!r}; this Haltere reads {STATE_FORMAT}"
        )
    try:
        load(state)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        load(current)
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"the state does not fit this environment: {cause}") from None


@functools.cache
def _cleared(kind: type) -> tuple[tuple[str, float], ...]:
    values: dict[str, float] = {}
    for base in reversed(kind.__mro__):
        values |= vars(base).get("episode_state", {})
    return tuple(values.items())


def _saved(kind: type) -> tuple[str, ...]:
    names = [name for base in reversed(kind.__mro__) for name in vars(base).get("saved_state", ())]
    return tuple(dict.fromkeys([*names, *(name for name, _ in _cleared(kind))]))


def _is_part(value: object) -> TypeGuard[SavedPart]:
    return hasattr(value, "get_state")


def _holds_parts(value: object) -> TypeGuard[list[SavedPart] | dict[str, SavedPart]]:
    if isinstance(value, dict):
        return any(map(_is_part, value.values()))
    return isinstance(value, list) and any(map(_is_part, value))


def _copied(value: object) -> object:
    if is_array(value):
        return to_numpy(value).copy()
    if _is_part(value):
        return value.get_state()
    if not _holds_parts(value):
        return copy.deepcopy(value)
    if isinstance(value, dict):
        return {key: part.get_state() for key, part in value.items()}
    return [part.get_state() for part in value]


def _load_parts(
    what: str, parts: list[SavedPart] | dict[str, SavedPart], saved: State | list[State]
) -> None:
    if isinstance(parts, dict) and isinstance(saved, dict):
        if parts.keys() != saved.keys():
            raise ValueError(f"it has the {what} {list(saved)}, not {list(parts)}")
        for key, part in parts.items():
            part.set_state(saved[key])
    elif isinstance(parts, list) and isinstance(saved, list) and len(parts) == len(saved):
        for part, own in zip(parts, saved, strict=True):
            part.set_state(own)
    else:
        raise ValueError(f"it has {len(saved)} {what}, not {len(parts)}")
