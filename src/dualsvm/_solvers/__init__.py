"""The loop that solves the one QP and certifies it. It knows no labels and no formulation."""
