"""Time Foldwise beside its peers on real tables: fit on 75% of one, predict the other 25%.

python benchmarks/speed.py [--work svm,knn] [--tables letter] [--who foldwise|peers|nobody]

Results gather in benchmarks/results, so a partial run updates only its own cells. Only the fastest
peer counts, so a peer is stopped once it is clearly behind another.
"""

import argparse
import json
import statistics

import numpy as np
from speed_work import WORK

import datasets
import harness

WARM_UP_ROWS = 400
START_UP_SECONDS = 12


def measure(work, table, who):
    X_train, X_test, y_train, y_test = datasets.numeric(
        table, ordinal=table == "flights" and WORK[work].splits_on_codes
    )
    build = WORK[work].contenders[who]
    first_of_each_class = [np.flatnonzero(y_train == label)[:5] for label in np.unique(y_train)]
    few = np.union1d(np.concatenate(first_of_each_class), np.arange(WARM_UP_ROWS))
    build().fit(X_train[few, :16], y_train[few]).predict(X_test[:WARM_UP_ROWS, :16])

    predicted, cost = harness.measured(lambda: build().fit(X_train, y_train).predict(X_test))
    return cost | {"accuracy": float(np.mean(predicted == y_test))}


def speedups(work, results):
    """Yield (table, our result, the fastest peer's name, its result) for measured tables."""
    for table in WORK[work].tables:
        cells = {who: results.get(f"{work}/{table}/{who}", {}) for who in WORK[work].contenders}
        ours = cells.pop("foldwise")
        peers = {who: cell for who, cell in cells.items() if "seconds" in cell}
        if "seconds" in ours and peers:
            fastest = min(peers, key=lambda who: peers[who]["seconds"])
            yield table, ours, fastest, peers[fastest]


def report(works):
    results, summary, details = harness.stored("speed"), [], []
    for work in works:
        ratios, gaps = {}, []
        for table, ours, who, peer in speedups(work, results):
            ratios[table] = peer["seconds"] / ours["seconds"]
            gaps.append(100 * (ours["accuracy"] - peer["accuracy"]))
            pairs = [
                f"{ours[field]:{style}} / {peer[field]:{style}}"
                for field, style in (("seconds", ".3g"), ("accuracy", ".4f"), ("megabytes", ".0f"))
            ]
            details.append([work, table, who, f"{ratios[table]:.1f}x", *pairs])
        if ratios:
            worst = min(ratios, key=ratios.get)
            summary.append(
                [
                    WORK[work].title,
                    f"{statistics.geometric_mean(ratios.values()):.1f}x",
                    f"{statistics.median(ratios.values()):.1f}x",
                    f"{ratios[worst]:.1f}x ({worst})",
                    f"{min(gaps):+.2f}",
                ]
            )
    header = ["Work", "Mean", "Median", "Lowest", "Worst accuracy gap"]
    harness.print_table(header, summary)
    harness.print_table(
        ["Work", "Table", "Fastest peer", "Ratio", "Seconds", "Accuracy", "Added MB"], details
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", default=",".join(WORK))
    parser.add_argument("--tables")
    parser.add_argument("--who", choices=["all", "foldwise", "peers", "nobody"], default="all")
    parser.add_argument("--timeout", type=int, default=1200)
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        print(json.dumps(measure(*options.one)))
        return
    works = options.work.split(",")
    for work in works:
        for table in WORK[work].tables:
            if options.tables and table not in options.tables.split(","):
                continue
            limit = options.timeout
            for who in WORK[work].contenders:
                if options.who in ("all", "foldwise" if who == "foldwise" else "peers"):
                    result = harness.in_own_process(__file__, work, table, who, timeout=limit)
                    harness.store("speed", f"{work}/{table}/{who}", result)
                    if who != "foldwise" and "seconds" in result:
                        limit = min(limit, round(1.1 * result["seconds"]) + START_UP_SECONDS)
    report(works)


if __name__ == "__main__":
    main()
