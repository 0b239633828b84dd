import re
import runpy
from pathlib import Path

import pytest

FIGURES = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "figures"))


@pytest.mark.parametrize("page", FIGURES["PAGES"], ids=lambda page: page.name)
def test_a_page_prints_what_it_says_and_makes_its_figures(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, blocks = page.read_text(encoding="utf-8"), list(FIGURES["run_page"](page))
    assert len(blocks) == text.count("```python")
    for printed, promised in blocks:
        assert printed == promised
    shown = set(re.findall(r"\]\(images/(.*?)\)", text))
    assert shown == {path.name for path in tmp_path.iterdir()}
    assert all((page.parent / "images" / name).is_file() for name in shown)
