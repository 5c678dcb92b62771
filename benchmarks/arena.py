"""A budgeted study on fourteen of TabArena's tables beside published results, and on texts.

python benchmarks/arena.py [--tables polish,banking77,short_texts] [--seconds 60] [--develop]

--develop holds out a third of the training rows in place of the published test rows, so its errors
cannot be set beside the published ones. --tables "" prints the stored results.
"""

import argparse
import json
import statistics
import time

import numpy as np
import polars as pl
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import train_test_split

import harness
from datasets import SHARED

ARENA = (
    *("anneal", "maternal", "biodeg", "phishing", "mic", "seismic", "students"),
    *("polish", "heloc", "shoppers", "coupon", "hr", "credit_card", "amazon"),
)
# The best log loss of scikit-learn's TF-IDF (words 1-2, characters 3-4) with logistic regression.
TF_IDF = {"midwest_survey": 0.9637, "clothing_reviews": 0.2114, "banking77": 0.3557}
LARGE = "short_texts"
AUTOGLUON, CATBOOST = "AutoGluon 1.4 (best, 4h)", "CAT (default)"


def split(frame, share):
    rows = np.arange(len(frame))
    parts = train_test_split(rows, test_size=share, stratify=frame["target"], random_state=0)
    return [frame[part] for part in parts]


def short_texts(rows=100_000, classes=20, words=30_000):
    """Made-up texts of about twelve words, of which a sixth are drawn from their class's own."""
    random = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlcumwfgypbvk"))
    lexicon = np.array(
        ["".join(random.choice(letters, length)) for length in random.integers(2, 10, words)]
    )
    y, lengths = random.integers(classes, size=rows), random.integers(5, 20, rows)
    zipf = 1 / np.arange(3, words + 3)
    drawn = random.choice(words, lengths.sum(), p=zipf / zipf.sum())
    topical = random.random(len(drawn)) < 1 / 6
    drawn[topical] = (drawn + 1000 + 700 * np.repeat(y, lengths))[topical] % words
    texts = [" ".join(text) for text in np.split(lexicon[drawn], np.cumsum(lengths)[:-1])]
    return pl.DataFrame({"text": texts, "target": y})


def train_and_test(table, develop):
    if table == LARGE:
        frame = short_texts(110_000)
        return frame[:100_000], frame[100_000:]
    if table in TF_IDF:
        train, test = split(pl.read_parquet(SHARED / f"text/{table}.parquet"), share=1 / 4)
    else:
        frame = pl.read_parquet(SHARED / f"arena/{table}.parquet")
        train, test = (frame.filter(is_test=side).drop("is_test") for side in (False, True))
    return split(train, share=1 / 3) if develop else (train, test)


def measure(table, seconds, develop):
    import foldwise.api.compare

    train, test = train_and_test(table, develop == "True")
    by_auc = table in ARENA and train["target"].n_unique() == 2
    start, cpu = time.perf_counter(), time.process_time()
    study = foldwise.compare(
        train.drop("target"),
        train["target"],
        metric="roc_auc" if by_auc else "log_loss",
        budget=None if table == LARGE else float(seconds),
    )
    cost = {"seconds": time.perf_counter() - start, "cpu": time.process_time() - cpu}
    shares, classes = study.model.predict_proba(test.drop("target")), study.model.classes_
    if by_auc:
        error = 1 - roc_auc_score(test["target"] == classes[1], shares[:, 1])
    else:
        error = log_loss(test["target"], shares, labels=classes)
    return {"error": error, **cost, "megabytes": harness.megabytes("VmHWM")}


def arena_rows(errors):
    """For each table: our error, our rank, and AutoGluon's and CatBoost's errors."""
    published = pl.read_csv(SHARED / "arena/published.csv")
    published = published.filter(pl.len().over("method") == len(ARENA))
    rows = {}
    for table in (table for table in ARENA if table in errors):
        theirs = dict(published.filter(dataset=table).select("method", "metric_error").rows())
        rank = 1 + sum(error < errors[table] for error in theirs.values())
        rows[table] = errors[table], rank, theirs[AUTOGLUON], theirs[CATBOOST]
    return rows


def report(results):
    errors = {table: result["error"] for table, result in results.items() if "error" in result}
    if rows := arena_rows(errors):
        harness.print_table(
            ["Table", "Foldwise", "Rank", "AutoGluon", "CatBoost", "Seconds"],
            [
                [table, f"{ours:.4f}", rank, f"{gluon:.4f}", f"{cat:.4f}", _seconds(results[table])]
                for table, (ours, rank, gluon, cat) in rows.items()
            ],
        )
        ours, ranks, gluon, cat = np.array(list(rows.values())).T
        print(f"Rank: median {np.median(ranks):g}, mean {ranks.mean():.1f}.")
        print(f"Ahead of AutoGluon on {sum(ours < gluon)} of {len(rows)}.")
        print(f"Error over CatBoost's: median {np.median(ours / cat):.3f},", end=" ")
        print(f"geometric mean {statistics.geometric_mean(ours / cat):.3f}.\n")
    if ratios := {table: errors[table] / TF_IDF[table] for table in TF_IDF if table in errors}:
        harness.print_table(
            ["Table", "Foldwise", "TF-IDF", "Ratio", "Seconds"],
            [
                [table, f"{errors[table]:.4f}", TF_IDF[table], f"{r:.3f}", _seconds(results[table])]
                for table, r in ratios.items()
            ],
        )
        print(f"Mean ratio {statistics.mean(ratios.values()):.3f}.\n")
    if LARGE in errors:
        large = results[LARGE]
        print(f"100,000 short texts: {_seconds(large)} s, {large['megabytes'] / 1024:.1f} GB.")


def _seconds(result):
    return f"{result['seconds']:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", default=",".join([*ARENA, *TF_IDF, LARGE]))
    parser.add_argument("--seconds", default="60")
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(*options.one)))
        return
    name = f"arena-{options.seconds}{'-develop' * options.develop}"
    for table in filter(None, options.tables.split(",")):
        arguments = table, options.seconds, str(options.develop)
        harness.store(name, table, harness.in_own_process(__file__, *arguments, timeout=1200))
    if not options.develop:
        report(harness.stored(name))


if __name__ == "__main__":
    main()
