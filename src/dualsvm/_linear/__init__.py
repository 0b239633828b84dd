"""Solving the problems of LinearSVC and LinearSVR, which have no kernel matrix."""
