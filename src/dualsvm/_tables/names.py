"""Finding a column by the name that a person would give it."""

import difflib
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

from dualsvm._runtime.wording import quote, quoted


def tidy(text: str) -> str:
    """Undo differences that a reader cannot see: spacing, and the forms of a character."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def name_key(name: object) -> str:
    return re.sub("[ _]+", " ", tidy(str(name))).casefold()


def words_of_name(name: Hashable) -> str:
    """A column's name as words in lower case: "PatientID#" becomes "patient id"."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))


def positions(count: int) -> list[str]:
    """The names of the columns of a table without a header."""
    return [str(number) for number in range(1, count + 1)]


def find_columns(columns: Iterable[Hashable], names: Sequence[str]) -> list[Hashable]:
    """Match each name to a column: exactly if possible, or else apart from case and spacing."""
    present = list(columns)
    alike: dict[str, list[Hashable]] = {}
    for column in present:
        alike.setdefault(name_key(column), []).append(column)
    found: list[Hashable] = []
    absent = []
    asked = set(names)
    for name in names:
        candidates = alike.get(name_key(name), [])
        exact: list[Hashable] = [column for column in candidates if column == name]
        matches = exact or [column for column in candidates if column not in asked]
        if len(matches) > 1:
            raise ValueError(f"{name!r} could be any of the columns {quoted(matches)}. Rename one")
        if matches:
            found.append(matches[0])
        else:
            absent.append(name)
    if absent:
        raise ValueError(_describe_absence(absent, [str(column) for column in present], found))
    return found


def _describe_absence(absent: list[str], present: list[str], found: list[Hashable]) -> str:
    spare = {name_key(column): column for column in present if column not in found}
    close = difflib.get_close_matches(name_key(absent[0]), spare, n=1)
    guess = f" Is {quote(spare[close[0]])} meant for {quote(absent[0])}?" if close else ""
    noun = "column" if len(absent) == 1 else "columns"
    if len(present) == 1 and not close:
        guess = " If its cells have run together, name what parts them with --separator."
    return f"The table has no {noun} {quoted(absent)}.{guess} Its columns are {quoted(present, 30)}"
