"""What a newcomer meets first."""

import re
import runpy
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import get_args

import pytest

import dualsvm
from dualsvm._plan import Cache, Plan

ROOT = Path(__file__).parents[1]
# The site has two more pages, which only include README.md and CHANGELOG.md.
MANUAL = [page for page in (ROOT / "docs").glob("*.md") if page.stem not in ("index", "changelog")]
PAGES = [ROOT / "README.md", *sorted(MANUAL)]


def test_the_demo_proves_its_answer(capsys):
    found = runpy.run_path(str(ROOT / "examples" / "breast_cancer.py"))
    assert "Certificate: optimal" in capsys.readouterr().out
    assert found["proof"].relative_gap < 1e-11  # nearly all of it the allowance for round-off
    assert (found["predicted"] == found["y_new"]).mean() > 0.95


def test_the_readmes_program_runs(capsys):
    (program,) = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.S)
    exec(program, {})
    printed = capsys.readouterr().out
    assert float(printed.splitlines()[0]) > 0.9
    assert "status='optimal'" in printed
    assert {"row", "label"} <= set(printed.split())  # pandas hides columns of a wide table


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_page_is_listed_and_its_links_lead_somewhere(page):
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_architecture_page_names_code_that_exists():
    text, source = (ROOT / "docs" / "architecture.md").read_text("utf-8"), ROOT / "src" / "dualsvm"
    paths = re.findall(r"`(_\w+/[\w/.]*)`", text)
    assert [path for path in paths if not (source / path).exists()] == []
    equations = re.findall(r"\| `(_[\w/]+\.py)` \| `(\w+)` \|", text)
    assert len(equations) > 10
    for path, name in equations:
        assert re.search(rf"^(def |class )?{name}\b", (source / path).read_text("utf-8"), re.M)


@pytest.mark.parametrize("page", ["architecture.md", "contributing.md"])
def test_the_maintainers_pages_name_files_that_exist(page):
    folders = ("src", "native_build", "tests", "benchmarks")
    files = [file.as_posix() for folder in folders for file in (ROOT / folder).rglob("*.py")]
    names = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / page).read_text("utf-8"))
    assert len(names) > 10
    assert [name for name in names if not any(file.endswith(f"/{name}") for file in files)] == []


def test_the_architecture_page_has_every_decision_of_a_plan():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    assert [field.name for field in fields(Plan) if f"`{field.name}`" not in text] == []
    assert [cache for cache in get_args(Cache) if f"| {cache} |" not in text] == []


def test_no_module_is_public_by_accident():
    inside = Path(dualsvm.__file__).parent
    public = {each.name for each in inside.iterdir() if not each.name.startswith("_")}
    assert public == {"model_selection", "plot", "py.typed"}


def test_heavy_libraries_load_only_when_used():
    program = (
        "import sys, dualsvm; assert not {'numpy', 'numba', 'sklearn'} & set(sys.modules); "
        "dualsvm.SVC; print({'matplotlib', 'dask', 'cupy', 'typer'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
