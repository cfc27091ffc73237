"""Checkpoints as torch itself writes them, in both of flyvis's layouts."""

import collections
import os
import pickle
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from haltere.fly import VisionNetwork
from haltere.fly.connectome.network import SIZES


def tensors(seed=0):
    rng = np.random.default_rng(seed)
    return {key: torch.tensor(rng.random(n), dtype=torch.float32) for key, n in SIZES.items()}


def save(file, network, **more):
    file.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"network": collections.OrderedDict(network), **more}, file)
    return file


def assert_holds(path, expected):
    for key, values in VisionNetwork(path).parameters.items():
        np.testing.assert_array_equal(values, expected[key])


def rewritten(file, part, content):
    with zipfile.ZipFile(file) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, old in parts.items():
            archive.writestr(name, content(old) if name.endswith(part) else old)
    return file


def test_the_older_layout_loads_without_torch(tmp_path):
    network = tensors()
    network["nodes_bias"] = torch.arange(200.0)[7:137:2]  # a view with an offset and a stride
    save(tmp_path / "best_chkpt", network, decoder={"n": torch.tensor(3)}, loss=np.float64(5.1))
    assert_holds(tmp_path, network)
    code = "import sys, haltere.fly as f; f.VisionNetwork('.'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).strip() == b"False"


def test_the_current_layout_gives_the_checkpoint_with_the_least_loss(tmp_path):
    layer = torch.nn.Linear(2, 2)
    optimiser = torch.optim.Adam(layer.parameters())
    layer(torch.ones(2)).sum().backward()
    optimiser.step()
    more = {
        "decoder": layer.state_dict(),
        "optim": optimiser.state_dict(),
        "time": "noon",
        "dt": 0.02,
    }
    files = [save(tmp_path / f"chkpts/chkpt_0000{i}", tensors(i), **more) for i in range(3)]
    with pytest.raises(ValueError, match="does not tell the best of the 3"):
        VisionNetwork(tmp_path)
    (tmp_path / "validation").mkdir()
    with h5py.File(tmp_path / "validation/loss.h5", "w") as file:
        file["data"] = [5.5, 5.1, 5.3]
    assert_holds(tmp_path, tensors(1))
    assert_holds(files[2], tensors(2))


def test_a_file_that_would_run_code_is_refused_and_runs_none(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ValueError, match=r"names '\w+\.mkdir', which is not on the allow-list"):
        VisionNetwork(save(tmp_path / "file", tensors(), extra=Trap()))
    assert not (tmp_path / "ran").exists()


def grown(file):
    os.truncate(file, 65 << 20)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: os.truncate(f, 9000), "cut short"),
        (lambda f: f.write_text("<html>Sign in</html>"), "not a ZIP file"),
        (grown, "larger than 64 MB"),
        (lambda f: rewritten(f, "data.pkl", lambda _: bytes(9 << 20)), "larger than 1 MB"),
        (lambda f: rewritten(f, "data/0", lambda old: old[:40]), "'nodes_bias' is cut short"),
        (lambda f: rewritten(f, "data.pkl", lambda _: pickle.dumps({}, 4)), "instruction MEMOIZE"),
        (lambda f: zipfile.ZipFile(f, "w").close(), "not one of torch's"),
        (lambda f: torch.save(torch.nn.Linear(1, 1).state_dict(), f), "has no 'network'"),
        (lambda f: save(f, {}), "no tensor 'nodes_bias'"),
        (lambda f: save(f, tensors() | {"edges_sign": torch.ones(9)}), "another connectome"),
        (lambda f: save(f, tensors() | {"nodes_bias": torch.ones(65) / 0}), "not finite"),
    ],
)
def test_a_bad_file_is_refused_with_the_reason(tmp_path, spoil, message):
    spoil(save(tmp_path / "best_chkpt", tensors()))
    with pytest.raises(ValueError, match=message):
        VisionNetwork(tmp_path)


def test_a_folder_without_a_checkpoint_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="the folder of one model"):
        VisionNetwork(tmp_path)


@settings(max_examples=200)
@given(st.floats(0, 1), st.binary(max_size=3), st.booleans())
def test_damage_anywhere_gives_a_value_error_or_a_network(tmp_path_factory, share, junk, inside):
    def damaged(old):
        at = int(share * len(old))
        return old[:at] + junk + old[at + 1 :]

    file = save(tmp_path_factory.getbasetemp() / "damaged", tensors())
    rewritten(file, "data.pkl", damaged) if inside else file.write_bytes(damaged(file.read_bytes()))
    try:
        assert VisionNetwork(file).parameters.keys() == SIZES.keys()
    except ValueError as error:
        assert "is refused as a flyvis checkpoint" in str(error)
