"""Sparse rows like those of text."""

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer


def documents(n, p, classes, words=30):
    """Tf-idf of words drawn from Zipf's law, of which a fifth depend on the class."""
    random = np.random.default_rng(0)
    y, ranks = np.arange(n) % classes, (p ** random.random((n, words))).astype(np.int32)
    ranks = np.where(random.random((n, words)) < 0.2, (ranks // 10 + 97 * y[:, None]) % p, ranks).astype(np.int32)
    counts = sparse.csr_array((np.ones(ranks.size), ranks.ravel(), words * np.arange(n + 1, dtype=np.int32)), (n, p))
    counts.sum_duplicates()
    return sparse.csr_array(TfidfTransformer().fit_transform(counts)), y
