"""Each recipe runs as it stands, and prints what its page says."""

import re
import runpy
from pathlib import Path

import pytest

FIGURES = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "figures"))
RECIPES = FIGURES["RECIPES"]
INDEX = FIGURES["DOCS"] / "recipes" / "index.md"
NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


def is_close(printed, promised):
    """Allow for the few rows on a boundary that another processor or library version moves."""
    decimals = len(promised.partition(".")[2])
    if decimals == 0:
        return float(printed) == pytest.approx(float(promised), rel=0.02)
    return float(printed) == pytest.approx(float(promised), abs=1.5 * 10**-decimals)


def agrees(printed, promised):
    """Whether two outputs have the same words, and nearly the same numbers."""
    if NUMBER.sub(" # ", printed).split() != NUMBER.sub(" # ", promised).split():
        return False
    return all(map(is_close, NUMBER.findall(printed), NUMBER.findall(promised)))


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("optimal: 0.96,  201 rows", True),
        ("optimal: 0.93, 200 rows", False),
        ("optimal: -0.95, 200 rows", False),
        ("optimal: 0.95, 210 rows", False),
        ("stalled: 0.95, 200 rows", False),
        ("", False),
    ],
)
def test_only_small_changes_of_output_are_allowed(printed, expected):
    assert agrees(printed, "optimal: 0.95, 200 rows") == expected


@pytest.mark.parametrize("page", RECIPES, ids=lambda page: page.stem)
def test_a_recipe_prints_what_it_says_and_draws_its_images(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")

    blocks = list(FIGURES["run_page"](page))

    assert len(blocks) == text.count("```python") + text.count("```sh") > 0
    for printed, promised in blocks:
        assert agrees(printed, promised), f"The page says:\n{promised}It prints:\n{printed}"
    shown = set(re.findall(r"\]\(images/(.*?)\)", text))
    assert shown == {path.name for path in tmp_path.glob("*.png")}
    assert all((page.parent / "images" / name).is_file() for name in shown)


def test_the_index_lists_every_recipe():
    listed = re.findall(r"\]\(([\w-]+\.md)\)", INDEX.read_text(encoding="utf-8"))
    assert sorted(listed) == sorted(page.name for page in RECIPES)


@pytest.mark.parametrize("words", ["multi-label", "permutation test", "metadata routing"])
def test_a_reader_finds_a_recipe_by_the_usual_words(words):
    assert any(words in page.read_text(encoding="utf-8") for page in RECIPES)
