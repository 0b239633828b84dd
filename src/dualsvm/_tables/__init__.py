"""The table product: the `dualsvm` command, and the models that it makes.

Only `dualsvm.load` imports this package, for a file that holds a table model.
"""

from dualsvm._runtime.extras import require_extra

require_extra("tables", "A model of a table")
