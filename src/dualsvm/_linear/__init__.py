"""The solvers of LinearSVC and LinearSVR, which keep w itself and need no kernel matrix.

`solve` is the way in. `methods` chooses a method, `descent` and `primal` hold the methods' loops,
and every answer goes to a `run.LinearRun` with the bounds that `judge` finds for it.
"""
