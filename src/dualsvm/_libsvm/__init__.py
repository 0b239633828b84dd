"""LIBSVM's commands, and its data, model and range files."""
