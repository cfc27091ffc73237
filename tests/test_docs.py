"""The manual's code runs, it names every public thing, and it is current."""

import re
import shutil
from pathlib import Path

import pytest
from stool import write_package

import haltere.fly
import haltere.learn
import haltere.supervisor
from haltere.cli import main
from haltere.robots.quadruped import MODEL

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
CODE = {name: re.findall(r"```python\n(.*?)```", text, re.DOTALL) for name, text in PAGES.items()}


@pytest.mark.parametrize("page", sorted(name for name in CODE if CODE[name]))
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(write_package(tmp_path))
    shutil.copy("package.urdf", "robot.urdf")
    shutil.copy(MODEL, "robot.xml")
    names = {}
    exec("\n".join(CODE[page]), names)
    assert names.keys() - {"__builtins__"}


def test_every_public_name_is_in_the_manual():
    assert [name for name in haltere.terms.__all__ if f"`{name}`" not in PAGES["terms.md"]] == []
    names = (
        *haltere.__all__,
        *haltere.fly.__all__,
        *haltere.supervisor.__all__,
        *haltere.learn.__all__,
    )
    assert [name for name in names if name not in "".join(PAGES.values())] == []


def test_the_page_of_specifications_is_current(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["spec", "--markdown"])
    advice = "stale: run `haltere spec --markdown > docs/specs.md`"
    assert capsys.readouterr().out == PAGES["specs.md"], advice


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    folder, broken = ROOT if page == "README.md" else ROOT / "docs", []
    prose = re.sub(r"```.*?```|`[^`]*`", "", PAGES[page], flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(Path(file or page).name, ""))
        anchors = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
        if not (folder / file).exists() or anchor not in ["", *anchors]:
            broken.append(f"{file}#{anchor}")
    assert broken == []
