"""Saved models, and the predictor that needs only NumPy."""
