"""Counts and users' text, as messages show them."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quote(value: object) -> str:
    """A name or a piece of a file, however long or strange it is."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:40] + "...")


def quoted(values: Iterable[object], most: int = 12) -> str:
    """A list of them, however many there are."""
    listed = list(values)
    shown = ", ".join(map(quote, listed[:most]))
    return shown + (f" and {len(listed) - most:,} more" if len(listed) > most else "")
