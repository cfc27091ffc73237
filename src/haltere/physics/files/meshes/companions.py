"""`Companions`: the images and other files that a mesh's file refers to."""

import io
from pathlib import Path
from urllib.parse import unquote

from PIL import Image

from haltere.physics.files.finder import first_file, folders_of
from haltere.physics.files.meshes.cache import Conversion
from haltere.physics.files.text import check_size

_TEXTURE_FOLDERS = ".", "textures", "../textures", "../materials/textures"  # the last is Gazebo's


class Companions:
    """Reads them, and records in `conversion` what it looked for and what it missed.

    trimesh takes it as a resolver, which it calls by `get` or by index.
    """

    def __init__(self, mesh: Path, conversion: Conversion) -> None:
        self._mesh = mesh
        self._conversion = conversion
        self.lost_shapes = 0
        self._textures: dict[str, bytes | None] = {}

    def get(self, name: str) -> bytes:
        path = Path(unquote(name.strip()).removeprefix("file://").replace("\\", "/"))
        # Exporters often write the path that the file had on the artist's computer.
        places = [self._mesh.parent / path]
        places += [self._mesh.parent / folder / path.name for folder in _TEXTURE_FOLDERS]
        found = first_file(places)
        self._conversion.sources += [*places, found] if found else places
        if found is None:
            self.lose(f"cannot find {name} in {folders_of(places)}")
            raise FileNotFoundError(f"cannot find {name} in {folders_of(places)}")
        check_size(found)
        return found.read_bytes()

    __getitem__ = get

    def texture(self, name: str) -> bytes | None:
        """An image as PNG, or `None` if it is lost."""
        if name not in self._textures:
            self._textures[name] = None
            try:
                self._textures[name] = to_png(Image.open(io.BytesIO(self.get(name))))
            except FileNotFoundError:
                pass  # `get` has recorded it
            except (OSError, ValueError, Image.DecompressionBombError):
                self.lose(f"cannot read the image {name}")
        return self._textures[name]

    def lose(self, what: str) -> None:
        self._conversion.losses.append(f"{self._mesh.name}: {what}")


def to_png(image: Image.Image) -> bytes:
    if image.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip
        image = image.convert("I").point(lambda value: value / 257)
    stream = io.BytesIO()
    image.convert("RGBA").convert("RGB").save(stream, "PNG", compress_level=1)
    return stream.getvalue()
