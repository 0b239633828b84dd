"""The examples in the docstrings of public names run, and print what they show."""

import doctest

import matplotlib.pyplot as plt
import pytest

import dualsvm

PUBLIC = [getattr(module, name) for module in (dualsvm, dualsvm.plot) for name in module.__all__]
EXAMPLES = [test for each in PUBLIC for test in doctest.DocTestFinder().find(each) if test.examples]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_an_example_prints_what_it_shows(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    result = runner.run(example)
    plt.close("all")
    assert result.failed == 0
