"""What the eyes see, beneath a film."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from haltere._checks import Array, integer
from haltere.fly.film.cameras import Camera
from haltere.fly.senses.retina import Retina

if TYPE_CHECKING:
    from haltere.fly.simulation import Simulation

_GAP = 6  # pixels


def add_insets(
    retina: Retina, viz_frame: Array, visual_input: Array, panel_height: int = 150
) -> Array:
    """A taller frame, with the left and the right eye's `(2, ommatidia, 2)` reading beneath it."""
    height, width, _ = viz_frame.shape
    tall = integer("panel_height", panel_height, 2, 4096) // 2 * 2
    eyes = [retina.hex_pxls_to_human_readable(np.max(eye, axis=-1), True) for eye in visual_input]
    panel = Image.fromarray(np.hstack(eyes))
    panel.thumbnail((width, tall))
    frame = Image.new("RGB", (width, height + _GAP + tall), "white")
    frame.paste(Image.fromarray(viz_frame))
    frame.paste(panel, ((width - panel.width) // 2, height + _GAP))
    return np.array(frame)


def save_video_with_vision_insets(
    sim: "Simulation",
    cam: Camera,
    path: str | os.PathLike[str],
    visual_input_hist: Sequence[Array] | None = None,
    stabilization_time: float = 0.02,
) -> None:
    """Like `cam.save_video`, with a reading under each frame: by default, the filmed fly's own."""
    views = cam._views if visual_input_hist is None else visual_input_hist
    if len(views) != len(cam._frames):
        raise ValueError(
            f"the film has {len(cam._frames)} frames, but there are {len(views)} readings: "
            "film a fly with enable_vision, or pass one reading for each frame"
        )
    retina = next((fly for fly in sim.flies if fly.enable_vision), sim.flies[0]).retina
    cam._save(path, stabilization_time, lambda i, frame: add_insets(retina, frame, views[i]))
