"""Folds, grids and leave-one-out."""
