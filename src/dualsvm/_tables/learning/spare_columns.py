"""The columns that are no features unless validation finds a use for them: text and dates."""

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from dualsvm._runtime.types import Ints
from dualsvm._tables.columns.dates import read_dates
from dualsvm._tables.columns.examples import TableExamples
from dualsvm._tables.columns.roles import Role, infer_role
from dualsvm._tables.columns.text import read_text
from dualsvm._tables.columns.unreadable import read_despite_faults
from dualsvm._tables.names import name_key, words_of_name

_NAME_OF_BIRTH_DATE = re.compile(r".*(birth|\bborn\b|\bdob\b).*")
_NAME_OF_PERIOD = re.compile(r"(.* )?(year|yr|month|week|day|date|time|timestamp|period)")
_LEAST_MOMENTS = 3
_MOST_UNDATED = 0.1  # As a share of the rows.


class Timeline(NamedTuple):
    """The order of the rows in time. Rows of one moment share a rank, and ranks count from 0."""

    name: str
    ranks: Ints


def natural_role(examples: TableExamples, name: str) -> Role | None:
    """The role that a column's cells suggest, or None if an option said how to use the column.

    Dropping a column does not change which rows belong together, so a dropped one has its role too.
    """
    role = examples.roles[name]
    if name not in examples.told:
        return Role("left out", could_be=role.could_be) if role.could_be else role
    if role.kind != "left out" or name in (examples.order_by, examples.group_by):
        return None
    assert examples.cells is not None
    try:
        return infer_role(examples.cells, name)
    except ValueError:
        return None  # A column that cannot be read may be dropped for that very reason.


def optional_columns(examples: TableExamples) -> list[str]:
    """The features that cross-validation may use or leave out."""
    optional = [name for name, role in examples.roles.items() if role.could_be == role.kind]
    is_only_feature = len(optional) == examples.features.shape[1] == 1
    return [] if is_only_feature else optional


def required_columns(examples: TableExamples) -> tuple[str, ...] | None:
    """The other features. It is None for a LIBSVM file, whose features have no names."""
    if not isinstance(examples.features, pd.DataFrame):
        return None
    optional = optional_columns(examples)
    return tuple(name for name in examples.features.columns if name not in optional)


def with_roles(
    examples: TableExamples, roles: dict[str, Role], added: dict[str, object]
) -> TableExamples:
    """Give some columns other roles. `added` has the values of those that become features."""
    roles = examples.roles | roles
    columns = dict(examples.features.items()) | added
    used = [name for name in columns if roles[name].kind != "left out"]
    features = pd.DataFrame({name: columns[name] for name in sorted(used, key=name_key)})
    return replace(examples, features=features, roles=roles)


def with_text_and_dates(examples: TableExamples) -> TableExamples:
    """Read the unused text and dates as optional features."""
    if examples.cells is None:
        return examples
    roles = {}
    added: dict[str, object] = {}
    date_orders = dict(examples.notation.date_orders)
    for name, role in examples.roles.items():
        if role.kind != "left out" or role.could_be is None:
            continue
        roles[name] = Role(role.could_be, could_be=role.could_be)
        if role.could_be == "text":
            added[name] = read_text(examples.cells, name)
            continue
        try:
            dates = read_dates(examples.cells, name)
        except ValueError as error:
            roles[name] = Role("left out", f"dates that cannot be read. {error}", "date")
            continue
        added[name] = dates.clock
        if dates.order is not None:
            date_orders[name_key(name)] = dates.order
    notation = replace(examples.notation, date_orders=date_orders)
    return replace(with_roles(examples, roles, added), notation=notation)


def find_timeline(examples: TableExamples) -> Timeline | None:
    """The column that best tells when each row came about, if any does.

    Of several, it is the one that the file's own order follows most closely.
    """
    best = None
    best_sortedness = -1.0
    for name in examples.roles:
        moments = _moments(examples, name)
        if moments is None or moments.isna().mean() > _MOST_UNDATED:
            continue
        if moments.nunique() < _LEAST_MOMENTS:
            continue
        # Rows without a date come first, so they are learnt from and never scored.
        ranks = moments.rank(method="dense", na_option="top").to_numpy(np.int64) - 1
        sortedness = abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1])
        if sortedness > best_sortedness:
            best = Timeline(name, ranks)
            best_sortedness = sortedness
    return best


def _moments(examples: TableExamples, name: str) -> pd.Series | None:
    assert examples.cells is not None
    spelt_name = words_of_name(name)
    if _NAME_OF_BIRTH_DATE.fullmatch(spelt_name):
        return None
    role = examples.roles[name]
    if role.kind != "date":
        role = natural_role(examples, name) or role
    if "date" in (role.kind, role.could_be):
        try:
            # A few bad cells must not take away the check on later rows.
            dates, _, _ = read_despite_faults(
                partial(read_dates, column=name), examples.cells, "empty"
            )
        except ValueError:
            return None
        instants = pd.Series(dates.instants)
        is_time_of_day = (instants.dropna().dt.floor("D") == pd.Timestamp(0)).all()
        return None if is_time_of_day else instants
    if _NAME_OF_PERIOD.fullmatch(spelt_name):
        # A number such as a car's year need not be the row's time, unless the file is sorted by it.
        numbers = pd.Series(examples.cells.try_numbers(name).values)
        if numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing:
            return numbers
    return None
