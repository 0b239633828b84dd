"""The `dualsvm` command: fit, tune, predict and report, for people with tables."""
