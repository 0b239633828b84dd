"""From a raw table to the numbers that an estimator takes, and back to predictions."""
