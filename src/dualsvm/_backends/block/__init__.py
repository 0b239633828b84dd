"""Solving the QP on one block of variables, whose kernel values are all at hand."""
