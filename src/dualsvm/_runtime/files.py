"""Writing a file whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which replaces `destination` once the block succeeds."""
    target = Path(destination)
    if target.exists() and not target.is_file():
        yield target  # a pipe or a device, such as /dev/stdout, cannot be replaced
        return
    target = target.resolve()  # write through a symbolic link
    draft = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(destination)
        raise
    finally:
        draft.unlink(missing_ok=True)
