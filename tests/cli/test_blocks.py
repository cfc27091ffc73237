import json

import layered
import pytest

from haltere.cli import main

TASK = f"{layered.__file__}:Layered"
# The command runs the file again, which registers its id again.
pytestmark = pytest.mark.filterwarnings("ignore:.*Overriding environment")


def shown(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(arguments))
    assert not stopped.value.code
    return capsys.readouterr().out


def test_the_spec_shows_sensors_blocks_and_what_they_return(capsys):
    spec = json.loads(shown(capsys, "spec", TASK, "--json"))
    assert [block["period"] for block in spec["blocks"]] == [0.005, 0.01, 0.01, None]
    assert {"/".join(leaf["key"]): leaf["shape"] for leaf in spec["output"]} == {
        "measurements": [3, 18],
        "features/mahony_filter": [3, 4],
    }
    assert (spec["action"][1]["name"], spec["action"][1]["low"]) == ("elbow", -2)
    assert "sensor (latency=0.005, resolution=0.001)" in shown(capsys, "spec", TASK)


def test_a_task_with_blocks_runs(capsys, tmp_path):
    shown(capsys, "run", TASK, "--seconds", "0.1", "--out", str(tmp_path))
    assert json.loads((tmp_path / "summary.json").read_text())["steps"] == 5
