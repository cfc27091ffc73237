"""`Changes`: what Haltere did to a model, as one sentence for each kind of change."""

_NAMED = 4  # things that a sentence lists before it only counts


class Changes:
    """Keeps its sentences up to date in `lines`, a list to which others may add too."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._things: dict[str, list[str]] = {}

    def note(self, kind: str, thing: str) -> None:
        """Add a link, a mesh or the like to the sentence that begins with `kind`."""
        things = self._things.setdefault(kind, [])
        if thing in things:
            return
        things.append(thing)
        more = f" and {len(things) - _NAMED} more" if len(things) > _NAMED else ""
        begun = (i for i, line in enumerate(self._lines) if line.startswith(f"{kind}: "))
        place = next(begun, len(self._lines))
        self._lines[place : place + 1] = [f"{kind}: {', '.join(things[:_NAMED])}{more}."]
