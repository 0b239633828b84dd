"""A pickle names classes by their modules, so those of a release must stay where they were."""

import pickle
import pkgutil
from pathlib import Path

import pytest

import dualsvm

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", (HERE / "pickled_names.txt").read_text().split())
def test_a_pickled_name_still_resolves(name):
    assert pkgutil.resolve_name(name).__name__ == name.partition(":")[2]


def test_a_table_model_that_was_pickled_without_a_grid_can_be_saved(tmp_path):
    model = dualsvm.load(HERE / "formats" / "1" / "table.dsvm")
    del model._grid
    dualsvm.save(pickle.loads(pickle.dumps(model)), tmp_path / "again.dsvm")
    assert dualsvm.load(tmp_path / "again.dsvm").certificate_ == model.certificate_
