"""The benchmark tables, split and encoded alike for every contender."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
FASHION_ROWS = 16_000
AMAZON_ROWS, AMAZON_CATEGORIES = 12_000, 500
TEXT_COLUMNS = {
    "midwest_survey": "What_would_you_call_the_part_of_the_country_you_live_in_now",
    "clothing_reviews": "Review Text",
    "banking77": "text",
}


def frame(name):
    """Return a shared table's features, as stored, and its labels."""
    table = pd.read_parquet(SHARED / "tables" / f"{name}.parquet")
    return table.drop(columns="target"), table["target"].to_numpy(dtype=str)


def split(X, y, seed=0):
    """Return X_train, X_test, y_train, y_test: a stratified 75% and 25%."""
    return train_test_split(X, y, test_size=0.25, stratify=y, random_state=seed)


def numeric(name, *, ordinal=False):
    """Return a split of standardised arrays. Categories are one-hot, or codes if `ordinal`.

    A table of texts gives sparse TF-IDF.
    """
    if name in TEXT_COLUMNS:
        return _tf_idf(name)
    if name == "fashion":
        X, y = _fashion()
    else:
        features, labels = _amazon() if name == "amazon" else frame(name)
        if ordinal:
            for column in features.select_dtypes(exclude="number"):
                features[column] = pd.factorize(features[column], sort=True)[0]
        X = pd.get_dummies(features).to_numpy(dtype=float)
        y = np.unique(labels, return_inverse=True)[1]
    X_train, X_test, y_train, y_test = split(np.ascontiguousarray(X), y)
    centre, spread = X_train.mean(axis=0), X_train.std(axis=0)
    spread[spread == 0] = 1
    return (X_train - centre) / spread, (X_test - centre) / spread, y_train, y_test


def _amazon():
    """A wide one-hot table, of those columns whose categories fit in a dense array."""
    table = pd.read_parquet(SHARED / "arena" / "amazon.parquet").drop(columns="is_test")
    table = table.loc[:, table.nunique() < AMAZON_CATEGORIES].sample(AMAZON_ROWS, random_state=0)
    return table.drop(columns="target").astype(str), table["target"].to_numpy(dtype=str)


def _tf_idf(name):
    table = pd.read_parquet(SHARED / "text" / f"{name}.parquet")
    y = np.unique(table["target"].to_numpy(dtype=str), return_inverse=True)[1]
    train, test, y_train, y_test = split(table[TEXT_COLUMNS[name]].fillna(""), y)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    return words.fit_transform(train), words.transform(test), y_train, y_test


def _fashion():
    def read(name, header):
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, -1, header)

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    labels = read("train-labels-idx1-ubyte.gz", 8)
    return images[:FASHION_ROWS].astype(float), labels[:FASHION_ROWS].astype(int)
