"""Training, cross-validation, tuning and scores."""
