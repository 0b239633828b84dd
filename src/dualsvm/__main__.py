"""The `dualsvm` command, which is installed even where the extra that it needs is not."""

import sys

from dualsvm._runtime.extras import require_extra


def main() -> None:
    try:
        require_extra("tables", "The dualsvm command")
    except ImportError as error:
        sys.exit(str(error))
    from dualsvm._tables.commands.app import app

    app(prog_name="dualsvm")


if __name__ == "__main__":
    main()
