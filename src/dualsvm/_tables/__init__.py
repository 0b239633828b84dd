"""The table product: the `dualsvm` command, and the models that it makes.

No other package imports this one, except that `dualsvm.load` calls `model.restore`.
"""

from dualsvm._runtime.extras import require_extra

require_extra("tables", "A model of a table")
