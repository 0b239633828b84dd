import base64
import io
import os
import shutil
import subprocess
import xml.etree.ElementTree as ET
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from explaining_helpers import AWKWARD, NINE, NINE_LABELS, blobs, data_for
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import confusion_matrix

import dualsvm
from dualsvm import SVC, SVCCV, SVDD, SVR
from dualsvm._tables.report.page import render_report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


class Page(HTMLParser):
    """A page's elements, words, tables and images."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.words, self.tables, self.images, self._cell = [], [], {}, {}, None
        self.feed(html)
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.elements.append((tag, attributes))
        if tag == "table":
            self._lines = self.tables[attributes["id"]] = []
        elif tag == "tr":
            self._lines.append([])
        elif tag in ("th", "td"):
            self._cell = io.StringIO()
        elif tag == "img":
            svg = ET.fromstring(base64.b64decode(attributes["src"].partition(",")[2]))
            self.images[attributes["alt"]] = {text.text for text in svg.iterfind(".//{*}text")}

    def handle_endtag(self, tag):
        if tag in ("th", "td"):
            self._lines[-1].append(self._cell.getvalue())
            self._cell = None

    def handle_data(self, data):
        self.words.append(data)
        if self._cell:
            self._cell.write(data)


def report(model, X, y, **details):
    return Page(render_report(model, X, y, title="Report", **details))


def test_the_nine_points():
    model = SVC(kernel="linear", C=2).fit(NINE, NINE_LABELS)
    scores = {"Here": {"accuracy": 8 / 9, "AUC": 0.9}, "Constant": {"accuracy": 5 / 9}}
    page = report(model, NINE, NINE_LABELS, scores=scores, row_names=range(2, 11))
    assert "the 9 rows that the model was fitted on" in page.text
    assert "Status optimal Primal objective 7.5 Dual objective 7.5" in page.text
    assert "Support vectors 4 (44.4%), 4 bounded Margin 1 " in page.text
    assert page.tables["scores"][1:] == [["accuracy", "0.8889", "0.5556"], ["AUC", "0.9000", "–"]]
    assert page.tables["suspects"][1:] == [["10", "-1", "1", "−2.50"]]
    assert list(page.images) == [
        "ROC and precision-recall curves",
        "The model",
        "Margins",
        "The votes on row 10",
        "Optimality conditions",
        "Convergence",
    ]
    assert "row 10 (class −1)" in page.images["The votes on row 10"]


def test_other_sparse_rows_with_a_new_label_and_a_search():
    X, y = blobs(3, n_features=5)
    search = SVCCV(Cs=[1, 2], gammas=[0.1], cv=2).fit(sp.csr_array(X), y)
    X, y = blobs(4, n_features=5, seed=1)
    page = report(search, sp.csr_array(X), y, training_row_names=lambda rows: rows + 1000)
    assert "not the training set" in page.text and "label of 15 rows (such as 3)" in page.text
    counts = np.array(page.tables["classes"])[1:, 3:].astype(int)
    assert counts.tolist() == confusion_matrix(y, search.predict(X))[:3, :3].tolist()
    rows = [int(line[0]) for line in page.tables["suspects"][1:]]
    assert set(np.flatnonzero((search.predict(X) != y) & (y < 3))) <= set(rows)
    assert 3 not in y[rows]
    votes = f"The votes on row {rows[0]}"
    assert list(page.images) == ["Margins", votes, "Convergence", "Tuning"]
    assert sum(word.startswith("row 10") for word in page.images[votes]) == 10


def test_regression_is_shown_in_the_targets_units():
    X, y = data_for(SVR(), n_features=3)
    y[17] += 4
    model = SVR().fit(X, y)
    page = report(model, X, y, target_name="price", target_units=(1000, 100))
    head, worst, *_ = page.tables["suspects"]
    actual, predicted = 1000 + 100 * y[17], 1000 + 100 * model.predict(X)[17]
    assert head == ["Row", "price", "Predicted", "Error"]
    shown = [float(cell.replace(",", "")) for cell in worst]
    assert shown == pytest.approx([17, actual, predicted, actual - predicted], rel=1e-3)
    assert f"Predicted: {predicted:.0f}" in page.images["The votes on row 17"]
    assert "Tube, ε ±10 " in page.text and "the standardised target" in page.text


def test_one_class_lists_its_outliers():
    X = blobs(n_features=3)[0]
    model = SVDD(nu=0.3).fit(X)
    rows = [int(line[0]) for line in report(model, X, None).tables["suspects"][1:]]
    assert rows == np.argsort(model.decision_function(X))[: (model.predict(X) < 0).sum()].tolist()


def test_many_classes_list_the_hardest_first():
    X, y = blobs(12, n_features=3)
    model = SVC().fit(X, y)
    lines = report(model, X[1:], y[1:]).tables["classes"][1:]
    recalls = pd.Series(model.predict(X[1:]) == y[1:]).groupby(y[1:]).mean().sort_values()
    assert [line[2] for line in lines] == [f"{recall:.1%}" for recall in recalls]


@pytest.mark.parametrize("kind", [SVC, SVR])
def test_a_libsvm_model_on_one_row_without_a_target(kind, tmp_path):
    X, y = data_for(kind(), n_features=3)
    dualsvm.save_libsvm_model(kind().fit(X, y), tmp_path / "model")
    page = report(dualsvm.load_libsvm_model(tmp_path / "model"), [[9, 9, 9, 9]], None)
    assert "No certificate." in page.text
    assert next(iter(page.images)) == {SVC: "Margins", SVR: "Predictions"}[kind]


def test_an_unfinished_fit_claims_no_proof():
    X, y = blobs(n_features=3)
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_iter=2).fit(X, y)
    text = report(model, X, y).text
    assert "Unfinished." in text and "proves" not in text and "at the bound" not in text


@pytest.fixture(scope="module")
def awkward_page():
    X, y = blobs(3)
    names = ["</title><img src=x>", "价格 $a$\x01"]
    return render_report(
        SVC().fit(X, AWKWARD[y]),
        X,
        AWKWARD[y],
        title=names[0],
        feature_names=names,
        scores={AWKWARD[0]: {names[0]: 1.0}},
        row_names=[f"<b>{row}" for row in range(60)],
        cells=pd.DataFrame({names[0]: AWKWARD[0], "{{ 7 * 7 }}": X[:, 0]}),
        target_name="<i>kind",
        notes=[AWKWARD[0]],
    )


def assert_words_stayed_text(page):
    assert not {"script", "b", "i", "a"} & {tag for tag, _ in page.elements}
    addresses = [at[key] for _, at in page.elements for key in ("src", "href") if key in at]
    assert len(addresses) == 6 and all(address.startswith("data:") for address in addresses)
    assert [line[0] for line in page.tables["classes"]] == ["<i>kind", *sorted(AWKWARD)]
    head, worst, *_ = page.tables["suspects"]
    assert head[-2:] == ["</title><img src=x>", "{{ 7 * 7 }}"] and worst[-2] == AWKWARD[0]
    assert {"价格 $a$", *AWKWARD[1:]} <= page.images["The model"]


def test_users_words_stay_text(awkward_page):
    assert_words_stayed_text(Page(awkward_page))


# The report runs no script, so a page around it looks inside and writes down what it finds.
INSPECTOR = """<!DOCTYPE html><iframe src="report.html" width="400" onload="
  const page = this.contentDocument, root = page.documentElement;
  document.body.textContent = [
    page.title, [...page.images].map(image => image.naturalWidth > 400).join(),
    root.scrollWidth <= root.clientWidth, root.outerHTML].join('\\n');
"></iframe>"""


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_chromium_shows_every_image_and_fits_a_narrow_screen(awkward_page, tmp_path):
    (tmp_path / "report.html").write_text(awkward_page, encoding="utf-8")
    (tmp_path / "inspector.html").write_text(INSPECTOR, encoding="utf-8")
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"),
        *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
    ]
    command = [CHROMIUM, *flags, "--dump-dom", (tmp_path / "inspector.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=180, encoding="utf-8")
    title, images, fits, html = "".join(Page(shown.stdout).words).strip().split("\n", 3)
    assert title == "</title><img src=x>"
    assert images == "true,true,true,true,true"
    assert fits == "true"
    assert_words_stayed_text(Page(html))
