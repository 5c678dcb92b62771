"""How the study was done, in a paragraph fit for a paper."""

from collections import Counter
from collections.abc import Iterator

from foldwise.evaluation.metrics.scorers import ScorerMeasure
from foldwise.explanation.wording import in_a_row
from foldwise.report.blocks import Block, Listing, Paragraph
from foldwise.report.diagnostics import Diagnostics
from foldwise.runtime.messages import counted, listed
from foldwise.study.methods import BASELINE, BLEND
from foldwise.study.results import results_file, summary, verdict
from foldwise.study.results.outcome import Outcome
from foldwise.study.sampled import sample_sentences


def methodology(diagnostics: Diagnostics) -> Iterator[Block]:
    outcome = diagnostics.outcome
    yield Paragraph(" ".join([*_design(outcome), *_inference(outcome)]))
    tuned = [[row.name, summary.settings_text(row)] for row in outcome.ranking]
    yield Listing(["Method", "Settings chosen"], [row for row in tuned if row[1]], is_wide=True)
    yield Paragraph(f"{seed_and_software(outcome)} To repeat it:")
    yield Paragraph(outcome.problem.source.command or _call(outcome), "code")


def seed_and_software(outcome: Outcome) -> str:
    versions = ", ".join(f"{name} {number}" for name, number in results_file.versions().items())
    sentence = f"The seed was {outcome.seed}, and the software {versions}."
    if outcome.budget:
        sentence += f" The search had a budget of {outcome.budget:g} s, so a rerun may differ."
    return sentence


def _design(outcome: Outcome) -> Iterator[str]:
    problem, scheme = outcome.problem, outcome.design.scheme
    schema, names = problem.table.schema, [row.name for row in outcome.ranking]
    learners = outcome.options.learners
    titles = [each.title for name, each in learners.items() if name in names and name != BASELINE]
    blend = ", and a weighted blend of them" if BLEND in names else ""
    kinds = Counter("text" if column.is_text else column.kind for column in schema.columns)
    yield (
        f"The data were {counted(len(problem.table), 'labelled row')} in "
        f"{problem.labels.n_classes} classes, described by {counted(len(schema), 'column')} "
        f"({in_a_row([f'{count:,} {kind}' for kind, count in sorted(kinds.items())])})."
    )
    yield from sample_sentences(problem, outcome.predictor)
    rivals = in_a_row(titles) or "nothing"
    yield f"A baseline that ignores the columns was compared with {rivals}{blend}."
    if problem.times is not None:
        folds = "Every fit was trained on earlier rows than it was tested on"
        folds += f", by a gap of more than {problem.typed_gap}" if problem.gap else ""
    elif problem.splits:
        folds = "Every inner fold lay within its split's training rows"
    else:
        folds = "Folds were stratified by class"
    grouped = ", and no group was divided between folds" if problem.groups is not None else ""
    measure = outcome.objective.measure.title
    yield f"All were judged by {measure} on the same rows, using {scheme.description}."
    yield f"{folds}{grouped}."
    n_settings = sum(len(tried) for name, tried in outcome.tuning.items() if name != BASELINE)
    yield (
        "Scaling, the filling of gaps and the coding of categories were learnt from training rows "
        f"alone. Settings ({n_settings:,} in all), the calibration of probabilities, any blend "
        "weights or tuned threshold, and the method itself were chosen without the rows on which "
        "they were then tested."
    )
    if problem.max_columns:
        yield (
            f"Every fit first chose {counted(problem.max_columns, 'column')} from its own training "
            "rows, by their class means and then by backward elimination with boosted trees."
        )
    if derived := verdict.derived_columns(outcome.predictor):
        sources = [f"{kind} of {listed(names)}" for kind, names in derived.items()]
        yield (
            f"The delivered model also reads {in_a_row(sources)}. These too were learnt from "
            "training rows alone, and no row's value was computed from its own label."
        )
    yield from (f"Note that {caveat.rstrip('.')}." for caveat in verdict.caveats(outcome))


def _inference(outcome: Outcome) -> Iterator[str]:
    yield (
        f"This whole procedure gave {outcome.estimate}. An interval rests on each row's influence "
        "on the measure. It allows for how the folds differ, and for the final model's own rule "
        "and its extra rows."
    )
    if len(outcome.design.outer_folds) > 1:
        test = "Nadeau and Bengio's corrected resampled t test"
    else:
        test = "a paired test on the test rows"
    reference = outcome.reference.name
    yield f"Each method was compared with {reference} by {test}, Holm-adjusted, at the 5% level."
    settings = summary.settings_text(outcome.winner)
    most = [part.best_setting.grid.most_final_rows for part in outcome.candidate.parts]
    rows = "all rows, or a sample where stated" if any(most) else "all rows"
    model = verdict.described(outcome.winner) + (f" ({settings})" if settings else "")
    yield f"The delivered model is {model}, refitted on {rows}."
    yield from verdict.decision_rule(outcome)
    if outcome.test:
        yield f"Scored once on {outcome.test.n_rows:,} test rows, it gave {outcome.test.estimate}."


def _call(outcome: Outcome) -> str:
    """The call of `compare` that gives this study, given the same rows."""
    objective, problem, rule = outcome.objective, outcome.problem, outcome.objective.decision
    learners, is_scorer = outcome.options.learners, isinstance(objective.measure, ScorerMeasure)
    asked = [
        _Code(name) if learner.is_custom else name
        for name, learner in learners.items()
        if name != BASELINE
    ]
    if outcome.options.blend:
        asked.append(BLEND)
    scheme = outcome.design.scheme
    folds = None if scheme.kind == "holdout" else scheme.folds
    folds = outcome.options.folds if problem.gap else folds  # A gap takes away the first periods.
    values = {
        "methods": None if outcome.options.methods is None else asked,
        "metric": _Code("scorer") if is_scorer else objective.measure.name,
        "costs": None if rule.costs is None else rule.costs.tolist(),
        "class_weights": objective.class_weights,
        "folds": _Code("folds") if problem.splits else folds,
        "gap": problem.typed_gap,
        "settings": outcome.options.settings or None,
        "positive": objective.classes.tolist()[rule.positive] if objective.names_positive else None,
        **objective.rule_arguments,
        "order": problem.origin.order and list(problem.origin.order),
        "monotone": problem.monotone or None,
        "text": problem.text,
        "prefer": "simple" if outcome.options.prefer == "simple" else None,
        "keep_rows": outcome.options.keep_rows or None,
        "max_columns": outcome.options.max_columns,
        "budget": outcome.budget,
        "random_state": outcome.seed,
        "groups": None if problem.groups is None else _Code("groups"),
        "time": None if problem.times is None else _Code("time"),
        "sample_weight": None if problem.weights is None else _Code("weights"),
        "by": _Code("by") if problem.by else None,
        "test": outcome.test and _Code("test"),
        "title": outcome.options.title,
    }
    arguments = ["X", "y", *(f"{k}={v!r}" for k, v in values.items() if v is not None)]
    return f"foldwise.compare({', '.join(arguments)})"


class _Code(str):
    """The name of one of the user's objects, shown without quotes."""

    __repr__ = str.__str__
