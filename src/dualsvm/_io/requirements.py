"""Refusing a part of a saved file."""


def require(holds: object, name: str) -> None:
    """`load` adds the file's name to the error, and says that the file is damaged."""
    if not holds:
        raise ValueError(f"{name} is invalid")
