"""Time and peak memory of `foldwise validate`, beside `predict` on the same file.

python benchmarks/validation.py [ROWS]

ROWS is 5,000,000 by default. A logistic model predicts fastest, so it is the hardest test.
"""

import sys
import tempfile
from pathlib import Path

from streaming import measured, run, table

import harness


def main(n_rows):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data, training = folder / "new.csv", folder / "training.csv"
        model, old = folder / "logistic.fw", folder / "bayes.fw"
        table(n_rows).write_csv(data)
        table(5000).write_csv(training)
        for path in (model, old):
            run(
                "fit", str(training), "--target", "label", "--method", path.stem, "--out", str(path)
            )
        run("validate", str(model), str(training), "--out", name)  # Compile first.
        validate = ["validate", model, data, "--out", folder]
        commands = {
            "predict": ["predict", model, data, "--out", folder / "out.csv"],
            "validate": validate,
            "validate --by": [*validate, "--by", "region"],
            "validate --against": [*validate, "--against", old],
        }
        rows = [[name, measured(*arguments)] for name, arguments in commands.items()]
    harness.print_table(["Command", f"{n_rows:,} rows"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 5_000_000)
