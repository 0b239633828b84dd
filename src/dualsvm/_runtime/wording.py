"""Counts and users' text, as messages show them."""

from collections.abc import Iterable

_MAX_QUOTE_LENGTH = 40


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quote(value: object) -> str:
    """A name or a piece of a file in quotes, cut short if long, with odd characters escaped."""
    text = str(value)
    if len(text) > _MAX_QUOTE_LENGTH:
        text = text[:_MAX_QUOTE_LENGTH] + "..."
    return repr(text)


def quoted(values: Iterable[object], most: int = 12) -> str:
    """The first `most` of the values, each in quotes, and a count of the others."""
    listed = list(values)
    shown = ", ".join(quote(value) for value in listed[:most])
    if len(listed) <= most:
        return shown
    return f"{shown} and {len(listed) - most:,} more"
