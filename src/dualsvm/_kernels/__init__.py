"""Kernel values for dense, sparse, precomputed and callable input."""
