"""dualsvm-train and dualsvm-predict, beside the programs that they stand in for."""

import lzma
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from libsvm_helpers import (
    make_data,
    needs_programs,
    ours,
    succeed,
    theirs,
    write_data,
    write_kernel,
)
from scipy import sparse
from sklearn import svm
from sklearn.model_selection import LeaveOneOut, cross_val_predict

NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]\d+)?")
CASES = [
    ("", [-1, 1]),
    ("-t 0 -c 0.1", [0, 1]),
    ("-t 1 -d 2 -r 1 -g 0.1 -h 0 -m 10", [7, -2, 30, 4]),
    ("-t 3 -g 0.01 -r -0.5 -c 10", [2, 1]),
    ("-cost 2 -w-1 3 -w1 0.5 -w-1 2", [1, -1, 0]),
    ("-s 1 -n 0.4 -w1 5", [3, 1, 2]),
    ("-s 2 -n 0.3", None),
    ("-s 3 -p 0.2 -c 2", None),
    ("-s 4 -n 0.3 -c 2 -t 0", None),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_both(labels):
    write_data("train", *make_data(labels))
    X, y = make_data(labels, rows=400, seed=1)
    write_data("test", np.column_stack([X, X[:, 0] / 2]), y)  # with a feature that is new


def assert_same_text(actual, expected, tolerance):
    assert NUMBER.sub("#", actual) == NUMBER.sub("#", expected)
    actual, expected = (np.array(NUMBER.findall(text), dtype=float) for text in (actual, expected))
    np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=tolerance)


def solver_lines(output):
    """Without the lines about progress, which are each solver's own."""
    return "\n".join(line for line in output.splitlines() if " = " in line and "#iter" not in line)


def assert_same_predictions(arguments, tolerance=1e-9):
    printed = succeed(ours("predict", f"{arguments} ours.out"))
    assert_same_text(printed, succeed(theirs("predict", f"{arguments} theirs.out")), tolerance)
    assert_same_text(Path("ours.out").read_text(), Path("theirs.out").read_text(), tolerance)


@needs_programs
@pytest.mark.parametrize(("flags", "labels"), CASES)
def test_output_and_files_match_libsvm(flags, labels):
    write_both(labels)
    printed = succeed(ours("train", f"-e 1e-8 {flags} train ours"))
    expected = succeed(theirs("train", f"-e 1e-8 {flags} train theirs"))
    assert_same_text(solver_lines(printed), solver_lines(expected), 1e-4)
    assert printed.count("optimization finished, #iter = ") == expected.count("#iter")
    assert_same_text(Path("ours").read_text(), Path("theirs").read_text(), 1e-3)
    assert_same_predictions("test ours")
    assert_same_predictions("test theirs")


@needs_programs
@pytest.mark.parametrize(
    ("flags", "labels"), [("", [-1, 1]), ("", [0, 1]), ("-s 1", [7, -2, 4]), ("-s 3", None)]
)
def test_probabilities_go_both_ways(flags, labels):
    write_both(labels)
    printed = succeed(ours("train", f"-b 1 {flags} train ours"))
    assert ("sigma= " in printed) == (labels is None)
    succeed(theirs("train", f"-b 1 {flags} train theirs"))
    fitted = []
    for model in "ours", "theirs":
        assert_same_predictions(f"test {model}")
        assert_same_predictions(f"-b 1 test {model}", tolerance=1e-6)
        fitted.append(re.search("probA.*", Path(model).read_text())[0])
    assert_same_text(*fitted, 0.3)  # the folds differ


def test_one_class_probabilities():
    svmutil = pytest.importorskip("libsvm.svmutil", reason="needs libsvm-official")
    """The programs have had them since 3.31, so the reference is LIBSVM's library."""
    write_both(None)
    succeed(ours("train", "-s 2 -b 1 -e 1e-8 train ours"))
    reference = svmutil.svm_train(*svmutil.svm_read_problem("train"), "-q -s 2 -b 1 -e 1e-8")
    model = svmutil.svm_load_model("ours")
    marks = model.prob_density_marks[:10]
    np.testing.assert_allclose(marks, reference.prob_density_marks[:10], atol=0.1)

    succeed(ours("predict", "-b 1 test ours out"))
    labels, _, chances = svmutil.svm_predict(*svmutil.svm_read_problem("test"), model, "-q -b 1")
    rows = [f"{label:g} {p:g} {q:g}" for label, (p, q) in zip(labels, chances, strict=True)]
    assert Path("out").read_text().splitlines() == ["label normal outlier", *rows]

    write_data("few", *make_data(None, rows=9))
    result = ours("train", "-s 2 -b 1 few ours")
    assert "too few for probability" in result.stderr
    assert "prob_density_marks" not in Path("ours").read_text()


@needs_programs
@pytest.mark.parametrize(("flags", "labels"), [("", [5, 2, 9]), ("-s 3", None)])
def test_a_precomputed_kernel_on_a_shuffled_subset(flags, labels):
    (X, y), (new, new_y) = make_data(labels), make_data(labels, seed=1)
    rows = np.random.default_rng(0).permutation(len(y))[:80]
    write_kernel("train", X[rows] @ X.T, y[rows], rows + 1)
    write_kernel("test", new @ X.T, new_y, np.zeros(len(new), dtype=int))
    for run, model in (ours, "ours"), (theirs, "theirs"):
        succeed(run("train", f"-t 4 -c 0.1 -e 1e-8 {flags} train {model}"))
        assert_same_predictions(f"test {model}")
    assert_same_text(Path("ours").read_text(), Path("theirs").read_text(), 1e-3)


@needs_programs
def test_wide_sparse_data():
    X = sparse.random_array((150, 50_000), density=0.002, random_state=0, format="csr")
    write_data("train", X, np.arange(150) % 3)
    for run, model in (ours, "ours"), (theirs, "theirs"):
        succeed(run("train", f"-g 0.05 -e 1e-8 train {model}"))
    assert_same_text(Path("ours").read_text(), Path("theirs").read_text(), 1e-3)
    assert_same_predictions("train ours")


@needs_programs
def test_index_zero_and_the_default_gamma():
    Path("train").write_text("1 0:1 2:1\n2 0:-1 4:0\n1 0:2 1:0.5\n2 1:1\n")
    Path("test").write_text("1 1:1\n2 2:1\n")
    succeed(ours("train", "-s 3 train ours"))
    assert "gamma 0.25\n" in Path("ours").read_text()
    assert_same_predictions("train ours")
    assert_same_predictions("test ours")


@pytest.mark.parametrize(
    ("flags", "labels", "reference"),
    [("", [2, 3, 4], svm.SVC(gamma=0.2, tol=1e-8)), ("-s 3", None, svm.SVR(gamma=0.2, tol=1e-8))],
)
def test_leave_one_out_scores(flags, labels, reference):
    X, y = make_data(labels, rows=24)
    write_data("train", X, y)
    result = ours("train", f"-v 99 -e 1e-8 -q {flags} train")
    predicted = cross_val_predict(reference, X, y, cv=LeaveOneOut())
    correlation = np.corrcoef(predicted, y)[0, 1]
    expected = (
        f"Cross Validation Accuracy = {100 * np.mean(predicted == y):g}%\n"
        if labels
        else f"Cross Validation Mean squared error = {np.mean((predicted - y) ** 2):g}\n"
        f"Cross Validation Squared correlation coefficient = {correlation**2}\n"
    )
    assert_same_text(succeed(result), expected, 1e-5)
    assert result.stderr.startswith("WARNING: # folds")
    assert not Path("train.model").exists()


@pytest.mark.parametrize("flags", ["", "-b 1", "-s 1 -n 0.2", "-s 2", "-w1 2 -w3 2"])
def test_cross_validation_repeats_and_copes_with_a_rare_class(flags):
    X, y = make_data([1, 2], rows=16)
    y[0] = 3
    write_data("train", X, y)
    printed = succeed(ours("train", f"-v 3 {flags} train"))
    assert re.fullmatch(r"Cross Validation Accuracy = [\d.]+%\n", printed)
    assert succeed(ours("train", f"-v 3 {flags} train")) == printed


@pytest.mark.parametrize("flags", ["", "-b 1"])
def test_a_fold_that_trains_on_one_class_predicts_it(flags):
    Path("train").write_text("1 1:1\n1 1:2\n1 1:3\n2 1:30\n")
    assert succeed(ours("train", f"-v 4 {flags} train")) == "Cross Validation Accuracy = 75%\n"


@pytest.mark.parametrize("flags", ["", "-b 1", "-s 3"])
def test_cross_validation_of_a_precomputed_kernel(flags):
    X, y = make_data([1, 2, 3], rows=30)
    write_data("rows", X, y)
    write_kernel("kernel", X @ X.T, y, range(1, 31))
    by_kernel = succeed(ours("train", f"-v 3 -t 4 {flags} kernel"))
    assert_same_text(by_kernel, succeed(ours("train", f"-v 3 -t 0 {flags} rows")), 1e-3)


def test_a_class_of_weight_zero_is_left_out():
    write_data("train", *make_data([5, 7, 6], rows=30))
    succeed(ours("train", "-w5 0 train model"))
    assert "label 7 6\n" in Path("model").read_text()


def test_names_quiet_and_warnings():
    Path("data").mkdir()
    Path("data/set.xz").write_bytes(lzma.compress(b"1 1:1\n2 268435456:1\n"))
    result = ours("train", "-q -t 0 -c inf -w9 2 --device=cpu data/set.xz")
    assert succeed(result) == ""
    assert result.stderr == "WARNING: class label 9 specified in weight is not found\n"
    assert succeed(ours("predict", "-q data/set.xz set.xz.model out")) == ""
    assert Path("out").read_text() == "1\n2\n"


FILES = {
    "good": "1 1:1\n1 1:2\n1 1:3\n2 1:4\n",
    "text": "1 1:1\n2 1:two\n",
    "fraction": "1 1:1\n\n1.5 1:2\n",
    "single": "1 1:1\n1 1:2\n",
    "tangled": "1 1:1\n2 1:2\n1 1:3\n",
    "serial": "1 0:1 1:1 2:0\n2 0:3 1:0 2:1\n",
    "short": "1 0:1 1:1\n2 0:2 1:0 2:1\n",
    "many": "".join(f"{label} 1:1\n" for label in range(4097)),
    "model": "svm_type nu_svr\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 0\nSV\n1 1:1 \n",
    "kept": "kept",
}


@pytest.mark.parametrize(
    ("program", "line", "message"),
    [
        ("train", "-s 5 good kept", "ERROR: unknown svm type\n"),
        ("train", "-t 5 good kept", "ERROR: unknown kernel type\n"),
        ("train", "-t 1 -d -1 good kept", "ERROR: degree of polynomial kernel < 0\n"),
        ("train", "-g -1 good kept", "ERROR: gamma < 0\n"),
        ("train", "-c 0 good kept", "ERROR: C <= 0\n"),
        ("train", "-s 2 -n 2 good kept", "ERROR: nu <= 0 or nu > 1\n"),
        ("train", "-s 1 -n 0.6 good kept", "ERROR: specified nu is infeasible\n"),
        ("train", "-s 3 -p -1 good kept", "ERROR: p < 0\n"),
        ("train", "-m 0 good kept", "ERROR: cache_size <= 0\n"),
        ("train", "-e 0 good kept", "ERROR: eps <= 0\n"),
        ("train", "-h 2 good kept", "ERROR: shrinking != 0 and shrinking != 1\n"),
        ("train", "-b 2 good kept", "ERROR: probability != 0 and probability != 1\n"),
        ("train", "-v 1 good", "n-fold cross validation: n must >= 2\n"),
        ("train", "-x 1 good", "Unknown option: -x\n"),
        ("train", "-c ten good kept", "ERROR: the value of -c is 'ten'"),
        ("train", "-w 2 good kept", "ERROR: the class label after -w"),
        ("train", "-c", "ERROR: -c lacks a value"),
        ("train", "good -c 4", "ERROR: the option -c must come before"),
        ("train", "--device tpu good kept", "ERROR: --device must be"),
        ("train", "absent kept", "can't open input file absent\n"),
        ("train", "good no/model", "can't save model to file no/model\n"),
        ("train", "good good", "can't save model to file good\nIt is also an input"),
        ("train", "text kept", "Wrong input format at line 2\n"),
        ("train", "fraction kept", "Wrong input format at line 3\nfraction: the class label 1.5"),
        ("train", "single kept", "ERROR: single has only one class"),
        ("train", "many kept", "ERROR: 4,097 classes are above the limit"),
        ("train", "-t 0 -c inf tangled kept", "ERROR: "),
        ("train", "-t 4 good kept", "Wrong input format: first column must be 0:sample_serial"),
        ("train", "-t 4 serial kept", "Wrong input format: sample_serial_number out of range\n"),
        ("train", "-t 4 short kept", "Wrong input format at line 1\n"),
        ("predict", "absent model kept", "can't open input file absent\n"),
        ("predict", "good absent kept", "can't open model file absent\n"),
        ("predict", "good good kept", "can't open model file good\n"),
        ("predict", "good model no/out", "can't open output file no/out\n"),
        ("predict", "good model model", "can't open output file model\n"),
        ("predict", "text model kept", "Wrong input format at line 2\n"),
        ("predict", "-b 1 good model kept", "Model does not support probabiliy estimates\n"),
        ("predict", "good model", "ERROR: got 2 file names"),
    ],
)
def test_a_failure_says_why_and_changes_no_file(program, line, message):
    for name, content in FILES.items():
        Path(name).write_text(content)
    result = ours(program, line)
    assert result.returncode == 1
    assert result.stderr.startswith(message)
    assert {path.name: path.read_text() for path in Path().iterdir()} == FILES


@pytest.mark.parametrize("program", ["train", "predict", "scale"])
def test_usage_needs_no_heavy_import(program):
    bare = ours(program, "")
    assert (bare.returncode, bare.stderr) == (1, "")
    assert bare.stdout.startswith(f"Usage: dualsvm-{program} ")
    code = (
        f"import sys; from dualsvm._libsvm.commands.{program} import main; "
        "sys.exit(main(['--help']) or 'numpy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == bare.stdout


@pytest.mark.skipif(not shutil.which("svm-grid"), reason="needs LIBSVM's grid.py")
@pytest.mark.slow
def test_grid_py_drives_it():
    write_data("train", *make_data([1, -1]))
    rate = NUMBER.search(succeed(ours("train", "-c 2 -g 0.25 -v 5 train")))[0]
    program = Path("dualsvm-train").resolve()
    program.write_text(
        f"#!{sys.executable}\nfrom dualsvm._libsvm.commands.train import main\n"
        "raise SystemExit(main())"
    )
    program.chmod(0o755)
    grid = f"-log2c 1,1,1 -log2g -2,-2,1 -gnuplot null -out null -svmtrain {program} train"
    command = [sys.executable, shutil.which("svm-grid"), *grid.split()]
    best = subprocess.check_output(command, text=True, timeout=60).split()[-3:]
    assert list(map(float, best)) == [2, 0.25, float(rate)]
