"""The CPU backend for many problems on the same rows, which keeps their kernel values."""
