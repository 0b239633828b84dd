"""From columns to the numbers that an estimator takes."""
