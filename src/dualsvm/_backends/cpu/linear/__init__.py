"""Rounds that only the linear kernel allows, because it has an explicit w."""
