"""A LIBLINEAR model file is easily mistaken for LIBSVM's, so every reader names its format."""

import pytest

import dualsvm
from dualsvm._libsvm.commands.predict import main as predict

MODEL = "solver_type L2R_L2LOSS_SVC_DUAL\nnr_class 2\nlabel 1 -1\nnr_feature 1\nbias -1\nw\n0.5 \n"


@pytest.fixture(params=[MODEL, "\ufeff" + MODEL.replace("\n", "\r\n")], ids=["plain", "Windows"])
def path(request, tmp_path):
    path = tmp_path / "train.model"
    path.write_bytes(request.param.encode())
    return path


@pytest.mark.parametrize("reader", ["load", "load_predictor", "load_libsvm_model"])
def test_a_reader_names_the_format(path, reader):
    with pytest.raises(ValueError, match=r"train\.model is a LIBLINEAR model file.*LinearSVC"):
        getattr(dualsvm, reader)(path)


def test_the_command_names_the_format(path, tmp_path, capsys):
    (tmp_path / "test").write_text("1 1:2\n")
    assert predict([str(tmp_path / "test"), str(path), str(tmp_path / "out")]) == 1
    assert "is a LIBLINEAR model file" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
