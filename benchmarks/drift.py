"""How often `validate` raises a false alarm, and how small a shift or decay it finds.

python benchmarks/drift.py [MODELS] [drift] [decay] [training]

Each case fits MODELS models (10 by default) on fresh training rows, and validates each on ten
fresh files. Real tables are dealt at random into training rows and files.
"""

import sys
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import foldwise
import harness

TABLES = Path(__file__).resolve().parents[2] / "shared" / "data"
FILES = 10


def made_up(random, n_rows, n_columns=10, shift=0.0, subjects=False):
    """Normal, skewed, counted, rare and gappy numbers, and categories of 4 and 2,000 levels."""
    repeats = 10 if subjects else 1
    normal = random.standard_normal((-(-n_rows // repeats), n_columns)).repeat(repeats, 0)[:n_rows]
    kinds = [
        lambda z: z,
        np.exp,
        lambda z: np.round(z).clip(0),
        lambda z: (z > 2) * 1.0,
        lambda z: np.where(z > 1.5, np.nan, z),
        lambda z: np.array(list("abcd"))[np.digitize(z, [0, 1, 2])],
        lambda z: np.char.add("k", np.exp(2 * z + 3).clip(0, 1999).astype(int).astype(str)),
    ]
    normal[:, 0] += shift
    rows = pl.DataFrame({f"x{j}": kinds[j % len(kinds)](z) for j, z in enumerate(normal.T)})
    chance = 2 * normal[:, 0] + normal[:, 1] - 1 > random.logistic(size=n_rows)
    return rows, np.where(chance, "yes", "no")


def simulated(random, n_train, n_new, shift=0.0, **options):
    files = (made_up(random, n_new, shift=shift, **options) for _ in range(FILES))
    return made_up(random, n_train, **options), files


def real(name, random, n_train, n_new):
    table = pl.read_parquet(TABLES / f"{name}.parquet")
    order = random.permutation(len(table))
    parts = [order[:n_train], *(random.permutation(order[n_train:])[:n_new] for _ in range(FILES))]
    training, *files = ((table[rows].drop("target"), table[rows, "target"]) for rows in parts)
    return training, files


CASES = [  # What the rows are, how they are drawn, the method, training rows, rows in a file.
    ("10 columns", simulated, "logistic", 60, 20),
    ("10 columns", simulated, "tree", 200, 20_000),
    ("10 columns", simulated, "knn", 1_000, 1_000),
    ("10 columns", simulated, "forest", 500, 5_000),
    ("10 columns", simulated, "logistic", 20_000, 50),
    ("300 columns", partial(simulated, n_columns=300), "bayes", 300, 300),
    ("10 rows a subject", partial(simulated, subjects=True), "logistic", 1_000, 1_000),
    ("adult", partial(real, "tables/adult"), "boosting", 2_000, 2_000),
    ("letter, 26 classes", partial(real, "tables/letter"), "tree", 2_000, 2_000),
    ("amazon", partial(real, "arena/amazon"), "bayes", 1_000, 5_000),
    ("moved 0.05 SD", partial(simulated, shift=0.05), "logistic", 50_000, 50_000),
    ("moved 0.3 SD", partial(simulated, shift=0.3), "logistic", 5_000, 2_000),
    ("moved 0.5 SD", partial(simulated, shift=0.5), "logistic", 1_000, 500),
    ("moved 1 SD", partial(simulated, shift=1.0), "logistic", 1_000, 50),
]


def alarms(name, draw, method, n_train, n_new, n_models):
    """The shares of files that are called drifted, and worse than promised."""
    random, found = np.random.default_rng(0), []
    groups = np.arange(n_train) // 10 if "subject" in name else None
    for _ in range(n_models):
        training, files = draw(random, n_train, n_new)
        model = foldwise.fit(*training, method, groups=groups, n_jobs=1)
        results = (foldwise.validate(model, *file).to_dict() for file in files)
        found += [(result["drifted"], result["verdict"] == "worse") for result in results]
    return np.mean(found, axis=0)


def drift_table(n_models):
    rows = []
    for name, draw, method, n_train, n_new in CASES:
        shares = alarms(name, draw, method, n_train, n_new, n_models)
        rows.append([name, method, f"{n_train:,}", f"{n_new:,}", *(f"{s:.0%}" for s in shares)])
        print(*rows[-1], file=sys.stderr, flush=True)
    harness.print_table(["Rows", "Method", "Training", "File", "Drifted", "Worse"], rows)


CLASSES = {  # Each class's share of the rows, up to a factor.
    "2": np.ones(2),
    "2, one in 20 rare": np.array([19, 1]),
    "5": np.ones(5),
    "20, long-tailed": 1 / np.arange(1, 21),
    "77": np.ones(77),
}


def blobs(random, centres, shares, n_rows, decay=0.0):
    """A normal cloud for each class. A share `decay` of the rows lie in a random row's cloud."""
    labels, others = random.choice(len(shares), (2, n_rows), p=shares / shares.sum())
    clouds = np.where(random.random(n_rows) < decay, others, labels)
    return centres[clouds] + random.standard_normal((n_rows, centres.shape[1])), labels


def decay_table(n_models):
    """Each measure's verdicts on unchanged files, and the main one's once 30% of rows are noise."""
    rows = []
    for name, shares in CLASSES.items():
        random, models = np.random.default_rng(0), []
        for _ in range(n_models):
            centres = random.standard_normal((len(shares), 10)) * (0.6 + len(shares) / 150)
            models.append((foldwise.fit(*blobs(random, centres, shares, 4_000), "bayes"), centres))
        for n_rows in (10, 30, 100, 300, 3_000):
            same, decayed = (
                [
                    foldwise.validate(model, *blobs(random, at, shares, n_rows, decay)).to_dict()
                    for model, at in models
                    for _ in range(FILES)
                ]
                for decay in (0.0, 0.3)
            )
            worse = Counter()
            for found in same:
                worse.update({m: e["verdict"] == "worse" for m, e in found["measures"].items()})
            [(measure, count)] = worse.most_common(1)
            counts = [
                *(sum(f["verdict"] == word for f in same) for word in ("too few rows", "worse")),
                count,
                *(sum(f["verdict"] == word for f in decayed) for word in ("worse", "as promised")),
                sum(found["measures"]["f1"]["verdict"] == "worse" for found in decayed),
            ]
            rows.append([name, f"{n_rows:,}", *(f"{c / len(same):.1%}" for c in counts), measure])
            print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    unchanged = ["Too few", "Worse", "Worse, by the worst measure"]
    decays = ["Decayed: worse", "Decayed: as promised", "Decayed: worse by F1"]
    harness.print_table(["Classes", "File", *unchanged, *decays, "That measure"], rows)


def training_table(n_models):
    """How often shuffled files are called the training rows, by the share that truly are."""
    random, rows = np.random.default_rng(0), []
    for n_columns, levels, n_train in [(10, 0, 100), (10, 0, 300), (10, 0, 3_000), (6, 4, 3_000)]:
        called = dict.fromkeys([0, 0.5, 0.8, 1], 0)
        for _ in range(n_models * FILES):
            X = random.random((2 * n_train, n_columns))
            X = np.floor(X * levels) if levels else X  # With few levels, new rows repeat old ones.
            y = X[:, 0] + X[:, 1] > X[:, 2] + X[:, 3]
            model = foldwise.fit(X[:n_train], y[:n_train], "bayes", n_jobs=1)
            for share in called:
                kept = np.arange(round(n_train / share)) if share else n_train + np.arange(n_train)
                found = foldwise.validate(model, X[random.permutation(kept)]).to_dict()
                called[share] += found["verdict"] == "training rows"
        shares = (f"{count / (n_models * FILES):.0%}" for count in called.values())
        rows.append([f"{n_columns} of {levels or 'any'} values", f"{n_train:,}", *shares])
    harness.print_table(["Columns", "Training", "None", "Half", "80%", "All"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = {"drift": drift_table, "decay": decay_table, "training": training_table}
    for table in sys.argv[2:] or tables:
        tables[table](int(sys.argv[1]) if sys.argv[1:] else 10)
