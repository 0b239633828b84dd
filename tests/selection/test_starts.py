"""The feasible point that a warm start begins from."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from dualsvm._backends.feasible import started_near
from dualsvm._problems.formulations import c_classification, nu_regression


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 999), st.integers(2, 30), st.sampled_from([0, 1e-3, 1, 1e3]), st.booleans())
def test_any_guess_becomes_feasible(seed, n_rows, size, has_groups):
    generator, rows = np.random.default_rng(seed), np.arange(n_rows)
    bounds = generator.uniform(0.1, 2, n_rows)
    if has_groups:
        problem = nu_regression(rows, generator.normal(size=n_rows), bounds, 0.6)
    else:
        problem = c_classification(rows, np.where(rows % 3, 1.0, -1.0), bounds)
    start = started_near(problem, size * generator.normal(size=len(problem.target))).start
    assert ((problem.lower <= start) & (start <= problem.upper)).all()
    sums = [np.bincount(problem.group, each) for each in (start, problem.start)]
    assert_allclose(*sums, atol=1e-11)


def test_rounding_leaves_no_variable_just_off_its_bound():
    """Such a variable would count as free, and decide the intercept."""
    problem = c_classification(np.arange(4), np.array([1.0, 1, -1, -1]), np.full(4, 0.3))
    start = started_near(problem, np.array([0.1 + 0.2 - 1e-16, 0.1, -0.3, -0.3])).start
    assert start.tolist() == [0.3, 0.3, -0.3, -0.3]
