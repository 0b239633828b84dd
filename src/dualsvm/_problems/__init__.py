"""Each formulation as the one QP, and its solution as a model."""
