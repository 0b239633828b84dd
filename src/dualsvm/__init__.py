"""Fast, exact support vector machines that prove each answer with a duality gap.

Only the names in ``__all__``, the modules ``dualsvm.model_selection`` and ``dualsvm.plot``, and the
commands are public.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from dualsvm import _stored

if _TYPE_CHECKING:
    from dualsvm._estimators.certification import certify
    from dualsvm._estimators.classifiers import SVC, NuSVC
    from dualsvm._estimators.compression import compress
    from dualsvm._estimators.l1_min_c import l1_min_c
    from dualsvm._estimators.linear import LinearSVC, LinearSVR
    from dualsvm._estimators.one_class import SVDD, OneClassSVM
    from dualsvm._estimators.regressors import SVR, NuSVR
    from dualsvm._io.predictor import load_predictor
    from dualsvm._io.saved_model import save
    from dualsvm._libsvm.estimators import load_libsvm_model, save_libsvm_model
    from dualsvm._loading import load
    from dualsvm._onnx.export import to_onnx
    from dualsvm.model_selection._leave_one_out import leave_one_out
    from dualsvm.model_selection._search import SVCCV, SVRCV

__version__ = "0.2.0"

__all__ = [
    "SVC",
    "SVCCV",
    "SVDD",
    "SVR",
    "SVRCV",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "certify",
    "compress",
    "l1_min_c",
    "leave_one_out",
    "load",
    "load_libsvm_model",
    "load_predictor",
    "save",
    "save_libsvm_model",
    "to_onnx",
]

# Names load on first use, so that `--help` does not wait for scikit-learn.
_HOMES = {
    "SVC": "._estimators.classifiers",
    "NuSVC": "._estimators.classifiers",
    "SVR": "._estimators.regressors",
    "NuSVR": "._estimators.regressors",
    "OneClassSVM": "._estimators.one_class",
    "SVDD": "._estimators.one_class",
    "LinearSVC": "._estimators.linear",
    "LinearSVR": "._estimators.linear",
    "l1_min_c": "._estimators.l1_min_c",
    "certify": "._estimators.certification",
    "SVCCV": ".model_selection._search",
    "SVRCV": ".model_selection._search",
    "leave_one_out": ".model_selection._leave_one_out",
    "load": "._loading",
    "compress": "._estimators.compression",
    "load_predictor": "._io.predictor",
    "to_onnx": "._onnx.export",
    "save": "._io.saved_model",
    "load_libsvm_model": "._libsvm.estimators",
    "save_libsvm_model": "._libsvm.estimators",
}

_stored.install()


def __getattr__(name: str) -> object:
    if name in ("model_selection", "plot"):
        return _import_module(f".{name}", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'dualsvm' has no attribute {name!r}")
    value = globals()[name] = getattr(_import_module(_HOMES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
