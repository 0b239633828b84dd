"""Why a fitted model answers as it does: diagnosis, votes of training rows and Shapley values."""
