"""A sample of the speed matrix: each method and option, on each kind of input and shape of table.

python benchmarks/matrix.py [--seed 0] [--minutes 15] [PATTERN ...]
python benchmarks/matrix.py --like DRAW --name OTHER     the same jobs and peers' figures, again
python benchmarks/matrix.py --report DRAW

A job is SUBJECT/OPTION/INPUT/SHAPE, and must match every PATTERN, a regular expression. Each
contender does it warm, in a process of its own. Results go to benchmarks/results/DRAW.json as
they come, and a draw that was interrupted goes on from there. chart.py draws them. To time another
version, put its source first on PYTHONPATH.

A cell's ratio is the fastest peer's time over ours. A peer that is clearly less accurate does not
count; if all are, the fastest is shown without a ratio, as is a win that costs accuracy.
Work that is cut off counts as taking just that long, so its ratio is a bound. Slow
predictions and explanations are timed on fewer rows, in proportion. Linux only.
"""

import argparse
import math
import multiprocessing
import os
import re
import signal
import statistics
import tempfile
import time
import warnings
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from matrix_cells import Job, all_jobs, drawn
from matrix_tables import made_up
from matrix_work import plan

import harness
from contenders import MODULES, OURS

_ACCURACY_SLACK = 0.01  # Beside two standard errors.
_PREPARATION_SECONDS = 30
_SHARED_IMPORTS = ("lightgbm", "xgboost", "sklearnex", *(f"sklearn.{name}" for name in MODULES))


class Cell(NamedTuple):
    job: Job
    operation: str
    ours: dict
    who: str | None
    theirs: dict

    def __str__(self):
        return f"{self.job}: {self.operation}"

    @property
    def ratio(self):
        """None without a peer that is about as accurate, or if neither side finished."""
        sides = self.ours, self.theirs
        are_timed = all("seconds" in side for side in sides)
        if not are_timed or all("cut" in side for side in sides) or trails(self.theirs, self.ours):
            return None
        ratio = self.theirs["seconds"] / self.ours["seconds"]
        return None if ratio > 1 and trails(self.ours, self.theirs) else ratio

    @property
    def shown_ratio(self):
        bound = "under " if "cut" in self.ours else "over " if "cut" in self.theirs else ""
        return f"{bound}{self.ratio:.3g}x" if self.ratio else "none"


def cells_of(results):
    for key, by_contender in results.items():
        for operation, ours in by_contender[OURS].items():
            peers = {who: each.get(operation, {}) for who, each in by_contender.items()}
            peers = {who: each for who, each in peers.items() if who != OURS and "seconds" in each}
            peers = {who: each for who, each in peers.items() if not trails(each, ours)} or peers
            who = min(peers, key=lambda who: peers[who]["seconds"], default=None)
            yield Cell(Job(*key.split("/")), operation, ours, who, peers.get(who, {}))


def trails(one, other):
    """Whether one's accuracy is clearly below the other's."""
    if "accuracy" not in one or "accuracy" not in other:
        return False
    error = math.sqrt(sum(x["accuracy"] * (1 - x["accuracy"]) / x["judged"] for x in (one, other)))
    return other["accuracy"] - one["accuracy"] > _ACCURACY_SLACK + 2 * error


def contest(job, who, tables, limit):
    """A contender's figures by operation. Its process is forked, to share tables and imports."""
    work, operations, _ = plan(job)
    receiving, sending = multiprocessing.Pipe(duplex=False)

    def child(scratch):
        os.setsid()  # So that a cut-off also ends any command that it started.
        tempfile.tempdir = scratch
        try:
            for step in work(job, who, *tables):
                sending.send(step)
        except Exception as error:
            sending.send(("failed", f"{type(error).__name__}: {error}"[:300]))

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        process = multiprocessing.get_context("fork").Process(target=child, args=(scratch,))
        process.start()
        sending.close()
        try:
            return _gathered(receiving, operations, limit)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.join()


def _gathered(receiving, operations, limit):
    found, n_steps = {}, 0
    while waiting := [name for name in operations if name not in found]:
        if not receiving.poll(limit if n_steps == 1 else limit + _PREPARATION_SECONDS):
            # Only the first step after preparing is one piece of work, and so gives a bound.
            return found | {
                waiting[0]: {"cut": True} | ({"seconds": limit} if n_steps == 1 else {})
            }
        try:
            step, n_steps = receiving.recv(), n_steps + 1
        except EOFError:
            step = "failed", "Its process died."
        if step and step[0] == "failed":
            return found | {waiting[0]: {"failed": step[1]}}
        found.update([step] if step else [])
    return found


def run(jobs, name, earlier, options):
    for module in _SHARED_IMPORTS:
        import_module(module)
    deadline, done = time.monotonic() + 60 * options.minutes, harness.stored(name)
    for job in (job for job in jobs if str(job) not in done):
        if time.monotonic() > deadline:
            break
        tables, found = made_up(job, options.scale), earlier.get(str(job), {})
        for who in [OURS] if found else [OURS, *plan(job)[2]]:
            found[who] = contest(job, who, tables, options.limit)
        harness.store(name, str(job), found, is_quiet=True)
        for cell in cells_of({str(job): found}):
            print(*_line(cell), sep=" | ", flush=True)


def _line(cell):
    def both(field, style):
        sides = cell.ours, cell.theirs
        return " / ".join(f"{side[field]:{style}}" if field in side else "-" for side in sides)

    values = [side["value"] for side in (cell.ours, cell.theirs) if "value" in side]
    notes = {
        cell.ours.get("failed"): "failed" in cell.ours,
        "cut off": "cut" in cell.ours,
        "ours is less accurate": trails(cell.ours, cell.theirs),
        "every peer is less accurate": trails(cell.theirs, cell.ours),
        f"values differ: {both('value', '.4f')}": values and max(values) - min(values) > 1e-3,
        f"on {both('rows', ',')} rows": cell.who
        and cell.ours.get("rows") != cell.theirs.get("rows"),
    }
    said = "; ".join(note for note, applies in notes.items() if applies)
    figures = both("seconds", ".3g"), both("megabytes", ".0f"), both("accuracy", ".3f")
    return [cell, cell.shown_ratio, cell.who or "no peer", *figures, said]


def summary(cells):
    ratios = [cell.ratio for cell in cells if cell.ratio]
    mean, n_lost = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
    return f"{len(ratios)} cells with a peer: geometric mean {mean:.2f}x, {n_lost} below 1x"


def report(name):
    cells = sorted(cells_of(harness.stored(name)), key=lambda cell: cell.ratio or math.inf)
    header = ["Cell", "Ratio", "Fastest peer", "Seconds", "Added MB", "Accuracy", "Notes"]
    harness.print_table(header, map(_line, cells))
    _summarise(cells)


def _summarise(cells):
    if any(cell.ratio for cell in cells):
        print(summary(cells))
    failed, cut = (sum(word in cell.ours for cell in cells) for word in ("failed", "cut"))
    behind = sum(trails(cell.ours, cell.theirs) for cell in cells)
    print(f"Of {len(cells)}, ours: {failed} failed, {cut} cut off, {behind} less accurate")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--minutes", type=float, default=15, help="start no job after this")
    parser.add_argument("--limit", type=float, default=15, help="seconds at which work is cut off")
    parser.add_argument("--scale", type=float, default=1, help="share of the rows, for a probe")
    parser.add_argument("--name", help="of the draw; by default matrix-SEED")
    parser.add_argument("--like", metavar="DRAW", help="give it the same --scale")
    parser.add_argument("--report", metavar="DRAW")
    parser.add_argument("--list", action="store_true", help="only name the jobs, in order")
    options = parser.parse_args()
    if options.report:
        return report(options.report)
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the contender is ended too.
    earlier = harness.stored(options.like) if options.like else {}
    jobs = [Job(*key.split("/")) for key in earlier] if options.like else all_jobs()
    jobs = [job for job in jobs if all(re.search(each, str(job)) for each in options.patterns)]
    jobs = jobs if options.like else drawn(jobs, options.seed)
    if not jobs:
        parser.error("No job matches.")
    if options.list:
        return print(*jobs, sep="\n")
    name = options.name or f"matrix-{options.seed}"
    run(jobs, name, earlier, options)
    return _summarise(list(cells_of(harness.stored(name))))


if __name__ == "__main__":
    main()
