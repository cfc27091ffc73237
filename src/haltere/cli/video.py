"""Videos that are written whole or not at all."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from pathlib import Path

from haltere._checks import Array, number
from haltere.cli.files import replacing
from haltere.physics.picture import Picture

MAX_RATE = 30  # frames a second


@contextmanager
def writing_video(
    path: Path, width: int, height: int, rate: float
) -> Iterator[Callable[[Array], None]]:
    """Yield a function that adds a `(height, width, 3)` uint8 frame to an MP4 file."""
    import av  # slow to import, and most commands have no use for it

    if width % 2 or height % 2:
        raise ValueError(f"a video's width and height must be even, got {width}×{height}")
    exact = Fraction(number("the frame rate", rate, 1e-3, 1e3)).limit_denominator(1000)
    with replacing(path) as partial, av.open(str(partial), "w", format="mp4") as container:
        stream = container.add_stream("libx264", exact, {"crf": "20", "preset": "veryfast"})
        stream.width, stream.height, stream.pix_fmt = width, height, "yuv420p"
        container.start_encoding()

        def add(image: Array) -> None:
            if image.shape != (height, width, 3) or image.dtype != "uint8":
                raise ValueError(
                    f"a frame must be uint8 of shape {height, width, 3}, "
                    f"got {image.dtype} of shape {image.shape}"
                )
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))

        yield add
        container.mux(stream.encode())


@contextmanager
def filming(path: Path, picture: Picture, dt: float) -> Iterator[Callable[[], None]]:
    """Yield a function to call at every step of `dt` seconds. The video plays in real time."""
    every, steps = max(1, math.ceil(1 / (MAX_RATE * dt) - 1e-9)), count()
    with writing_video(path, picture.width, picture.height, 1 / (every * dt)) as add:

        def film() -> None:
            if next(steps) % every == 0:
                add(picture.render())

        yield film
