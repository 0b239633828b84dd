"""Holders of rows and gradient, which do the heavy steps of the loop."""
