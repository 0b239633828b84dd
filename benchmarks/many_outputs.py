"""Time fits to many labels and many targets, beside scikit-learn's wrappers on all cores.

    python benchmarks/many_outputs.py

The data are generated. The wrappers' worker processes are started before the clock is. Each time is
the least of `--repeats` fits, or of as many as `--seconds` allows.
"""

import argparse
import time
import warnings
from importlib.util import find_spec

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor

import dualsvm

N_WORDS = 30_000
WORDS_PER_TEXT = 80
WORDS_PER_LABEL = 60
TOPICAL_SHARE = 0.25  # This share of a text's words belong to one of its labels.
N_FEATURES = 20
N_TEST_ROWS = 1000


def zipf(size, offset):
    frequencies = 1 / (np.arange(size) + offset)
    return frequencies / frequencies.sum()


def tagged_texts(n_rows, n_labels, random):
    """TF-IDF of texts with one to five labels each. Words and labels follow Zipf's law."""
    labels_of = random.choice(n_labels, (n_rows, 5), p=zipf(n_labels, 5))
    n_own = random.integers(1, 6, n_rows)
    Y = np.zeros((n_rows, n_labels), int)
    for row in range(n_rows):
        Y[row, labels_of[row, : n_own[row]]] = 1

    rows = np.arange(n_rows).repeat(random.poisson(WORDS_PER_TEXT, n_rows))
    common_words = random.choice(N_WORDS, len(rows), p=zipf(N_WORDS, 10))
    vocabularies = random.choice(N_WORDS, (n_labels, WORDS_PER_LABEL), p=zipf(N_WORDS, 500))
    topics = labels_of[rows, random.integers(n_own[rows])]
    ranks = random.choice(WORDS_PER_LABEL, len(rows), p=zipf(WORDS_PER_LABEL, 3))
    is_topical = random.random(len(rows)) < TOPICAL_SHARE
    words = np.where(is_topical, vocabularies[topics, ranks], common_words)
    indices = (rows.astype(np.int32), words.astype(np.int32))
    counts = sp.csr_array((np.ones(len(rows)), indices), shape=(n_rows, N_WORDS))
    return TfidfTransformer().fit_transform(counts), Y


def smooth_targets(n_rows, n_targets, random):
    """Standardised, noisy outputs of a random network with one hidden layer."""
    X = random.normal(size=(n_rows, N_FEATURES))
    hidden = np.tanh(2 * X @ random.normal(size=(N_FEATURES, 50)) / np.sqrt(N_FEATURES))
    Y = hidden @ random.normal(size=(50, n_targets))
    Y = Y / Y.std(axis=0) + 0.3 * random.normal(size=Y.shape)
    return X, (Y - Y.mean(axis=0)) / Y.std(axis=0)


def least_seconds(model, X, Y, options):
    model.fit(X[:300], Y[:300])  # This loads libraries and starts the workers.
    seconds = []
    while len(seconds) < options.repeats and sum(seconds) < options.seconds:
        started = time.perf_counter()
        model.fit(X, Y)
        seconds.append(time.perf_counter() - started)
    return min(seconds)


def compare(title, model, peers, X, Y, options):
    train = slice(N_TEST_ROWS, None)
    test = slice(N_TEST_ROWS)
    ours = least_seconds(model, X[train], Y[train], options)
    certificate = model.certificate_
    print(title)
    print(f"  dualsvm: {ours:.2f} s, {certificate.status}, gap {certificate.relative_gap:.0e}")
    for name, peer in peers.items():
        theirs = least_seconds(peer, X[train], Y[train], options)
        difference = np.abs(model.predict(X[test]) - peer.predict(X[test])).mean()
        print(
            f"  {name}: {theirs:.2f} s, {theirs / ours:.1f} times as long; its held-out "
            f"predictions differ by {difference:.0e} on average",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=10_000)
    parser.add_argument("--labels", type=int, default=200)
    parser.add_argument("--rows", type=int, default=5000, help="of the regression")
    parser.add_argument("--targets", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=15, help="after which none is repeated")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Label .* is present in all training examples")

    X, Y = tagged_texts(N_TEST_ROWS + options.texts, options.labels, np.random.default_rng(0))
    peers = {"scikit-learn": OneVsRestClassifier(sklearn.svm.LinearSVC(), n_jobs=-1)}
    title = f"LinearSVC, {options.labels} labels on TF-IDF of {options.texts:,} texts"
    compare(title, dualsvm.LinearSVC(), peers, X, Y, options)

    X, Y = smooth_targets(N_TEST_ROWS + options.rows, options.targets, np.random.default_rng(0))
    peers = {"scikit-learn": MultiOutputRegressor(sklearn.svm.SVR(), n_jobs=-1)}
    if find_spec("sklearnex"):
        from sklearnex.svm import SVR

        peers["scikit-learn-intelex"] = MultiOutputRegressor(SVR(), n_jobs=-1)
    title = f"SVR, {options.targets} targets on {options.rows:,} rows with the RBF kernel"
    compare(title, dualsvm.SVR(), peers, X, Y, options)


if __name__ == "__main__":
    main()
