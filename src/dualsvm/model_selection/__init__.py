"""scikit-learn's tools for many fits, with the work shared among the fits of a dualsvm estimator.

Change the import, and keep the rest of the program. Splitters such as `KFold` stay scikit-learn's.
"""

from dualsvm.model_selection._grid_search import GridSearchCV
from dualsvm.model_selection._permutations import permutation_test_score
from dualsvm.model_selection._validation import cross_val_predict, cross_val_score, cross_validate

__all__ = [
    "GridSearchCV",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "permutation_test_score",
]
