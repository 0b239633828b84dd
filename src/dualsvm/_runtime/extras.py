"""The optional parts of an install, and the one line that a user sees if one is missing."""

from importlib.util import find_spec

# The modules that each extra in pyproject.toml brings.
EXTRAS = {
    "plot": ("matplotlib",),
    "tables": (
        "babel",
        "clevercsv",
        "jinja2",
        "matplotlib",
        "pyarrow",
        "pydantic",
        "python_calamine",
        "typer",
        "xlsxwriter",
    ),
    "onnx": ("onnx", "onnxruntime"),
}


def require_extra(extra: str, purpose: str) -> None:
    """Raise an ImportError that names `extra`, unless it is installed. Nothing is imported."""
    if not all(find_spec(module) for module in EXTRAS[extra]):
        raise ImportError(f'{purpose} needs the extra {extra}: pip install "dualsvm[{extra}]"')
