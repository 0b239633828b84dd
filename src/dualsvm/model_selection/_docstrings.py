"""The text that the docstrings of SVCCV and SVRCV share."""

from dualsvm._estimators.docstrings import KERNEL_PARAMETERS

SEARCH_PARAMETERS = KERNEL_PARAMETERS | {
    "Cs": """int or list of float
        The values of C, or how many to spread on a log scale: from 1/4 to 1024, or in a regression
        from 1/16 to 256 times the standard deviation of y. With a linear, precomputed or callable
        kernel the range also follows the size of the kernel's values.""",
    "gammas": """int, or list of float, "scale" and "auto"
        The values of gamma, or how many to spread on a log scale around "scale".""",
    "cv": """int, splitter or list of (train, test)
        None is 5 folds, or fewer if the rows are too few. They are stratified for classes.""",
    "scoring": """str or callable
        One metric, as in `GridSearchCV`. None is accuracy, or in a regression R².""",
    "epsilon": """float or "scale"
        The tube's half-width, in the units of y. "scale" is a tenth of the standard deviation of
        y, and `best_params_` then reports the number.""",
    "epsilons": """list of float
        Values of epsilon to search too, in the units of y. None keeps `epsilon`.""",
    "verbose": """bool
        Whether to show a progress bar.""",
}

SEARCH_ATTRIBUTES = {
    "cv_results_": """dict of ndarray of shape (n_points,)
        Each point's parameters, scores, rank and times, as in `GridSearchCV`.""",
    "best_params_": """dict
        The point with the highest mean score. A tie goes to the first.""",
    "best_score_": """float
        That mean score.""",
    "best_index_": """int
        That point's position in `cv_results_`.""",
    "best_estimator_": """SVC or SVR
        The plain estimator at that point, fitted on all the rows.""",
    "n_splits_": """int
        The number of splits.""",
    "refit_time_": """float
        The seconds that fitting `best_estimator_` took.""",
}
