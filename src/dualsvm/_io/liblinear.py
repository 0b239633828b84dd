"""The refusal of LIBLINEAR's model file, which every reader of models shares."""

from dualsvm._runtime.files import FilePath


def refuse_liblinear_model(start: str, path: FilePath) -> None:
    """LIBLINEAR's model file resembles LIBSVM's, and is told from it by its first word."""
    if start.split()[:1] == ["solver_type"]:
        raise ValueError(
            f"{path} is a LIBLINEAR model file, which dualsvm does not read. Predict with "
            "LIBLINEAR's `predict`, or fit the model again with dualsvm.LinearSVC or LinearSVR"
        )
