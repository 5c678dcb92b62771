"""`foldwise score`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from foldwise.cli import options
from foldwise.cli.reading import reads_files
from foldwise.cli.terminal import print_json, say, warn

_MOST_CLASSES_IN_MATRIX = 12


def _column(text: str, default: str | bool = False) -> Any:
    return Option(metavar="COL", help=text, show_default=default, rich_help_panel="Without a model")


@reads_files
def score(
    paths: Annotated[
        list[str],
        Argument(
            metavar="[MODEL] DATA",
            help="A model and a labelled file, or one file of true labels and predictions.",
        ),
    ],
    target: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="The true labels: a name, or a position from 1.",
            show_default="the model's target",
        ),
    ] = None,
    predicted: Annotated[str | None, _column("The predicted labels.", "prediction")] = None,
    probability: Annotated[
        str | None, _column("The positive class's probability.", "the columns p_<class>")
    ] = None,
    ranking: Annotated[
        str | None,
        Option(
            "--score",
            metavar="COL",
            help="Any number that favours the positive class when high, and predicts it above 0.",
            rich_help_panel="Without a model",
        ),
    ] = None,
    order: options.Order = None,
    positive: options.Positive = None,
    cost: options.Cost = None,
    class_weight: options.ClassWeight = None,
    as_json: options.AsJson = False,
    *,
    reading: Any,
) -> None:
    """Measure a model on a labelled file, or someone else's predictions against true labels.

    Unlabelled rows are left out, and a missing prediction is refused. A label
    that the model does not know counts as a mistake, and is left out of the
    measures of probabilities. A model brings its own positive class, costs
    and constraint. With no column of predictions, the likeliest class is taken.
    """
    if len(paths) > 2:
        raise ValueError("Give MODEL DATA, or DATA alone. Name columns with flags, as in --target.")
    if len(paths) == 2 and (predicted or probability or ranking):
        raise ValueError(
            "--predicted, --probability and --score read predictions from the file. Leave out "
            "either them or the model."
        )

    from foldwise.data.class_order import codes_in_order, given_order
    from foldwise.evaluation.metrics.contingency import reordered
    from foldwise.evaluation.metrics.scorecard import Scorecard
    from foldwise.model.constraint import ConstraintCheck
    from foldwise.monitoring.prediction_file import Wanted, tallied

    costs = steps = rule = None
    if len(paths) == 2:
        model, data = paths
        matrix, scores, findings, positive, costs, steps, rule = _of_model(
            model, data, reading, target, positive
        )
    elif target is None or paths[0].endswith(".fw"):
        raise ValueError(
            "Give a model and a labelled file, as in `foldwise score model.fw test.csv`, or a file "
            "of predictions with its true labels named by --target."
        )
    else:
        wanted = Wanted(target, predicted, probability, ranking, positive)
        matrix, scores, positive, findings = tallied(paths[0], reading, wanted)
    if order is not None:
        steps = given_order(options.parse_order(order))
        matrix = reordered(matrix, codes_in_order(matrix.classes, steps))
        positive = positive or (matrix.classes[-1] if len(matrix.classes) == 2 else None)
    warn(findings)
    chosen = {
        "order": steps,
        "positive": positive,
        "class_weights": options.parse_weights(class_weight, matrix.classes),
        "costs": options.parse_costs(cost, matrix.classes) or costs,
    }
    card = Scorecard(matrix, scores, chosen)
    check = rule and ConstraintCheck.of(rule, positive, card.estimate)
    if as_json:
        more = {"constraint": check and check.to_dict(), "warnings": [*map(vars, findings)]}
        print_json(card.to_dict() | more)
        return
    is_small = len(matrix.classes) <= _MOST_CLASSES_IN_MATRIX
    shown = matrix if is_small else "For the contingency matrix, add --json."
    parts = check, card, shown, matrix.per_class(), card.lift()
    say("\n\n".join(str(part) for part in parts if part))


def _of_model(
    model: str, data: str, reading: Any, target: str | None, positive: str | None
) -> tuple[Any, ...]:
    """Also return the positive class, the model's costs, its order, and its rule for that class."""
    from foldwise.evaluation.metrics.predictions import positive_code
    from foldwise.export.model_file import load_predictor
    from foldwise.model.batch import FileRows, ScoringPass
    from foldwise.model.caution import cautions
    from foldwise.model.scoring import costs_by_name, gives_margins
    from foldwise.monitoring.tally import Tally

    predictor = load_predictor(Path(model))
    target = target or predictor.origin.target
    if target is None:
        raise ValueError("This model does not know its target. Name the true labels with --target.")
    names, decision = [str(label) for label in predictor.classes], predictor.decision
    positive_code(predictor.classes, positive)  # A slip is refused before the file is read.

    rows, scoring = FileRows(predictor, data, reading, [target]), ScoringPass(predictor, False)
    columns = ((raw, rows.labels(raw, beside[0])) for raw, beside in rows)
    labelled = (
        rows.batch(r.filter(y.is_not_null()), y.drop_nulls()) for r, y in columns if y.count()
    )
    tally = Tally(names, are_probabilities=not gives_margins(predictor))
    for scored in scoring.over(labelled):
        tally.add(scored.truth, scored.codes, scored.scores)
    tally.require_labels()
    findings = [*cautions(predictor), *rows.context.findings, *scoring.drift.findings]
    findings += scoring.labels.findings(tally)
    matrix = tally.contingency(scoring.labels.names, len(names))

    own = predictor.named_positive
    positive = positive or (None if own is None else names[own])
    costs = costs_by_name(decision.costs, predictor.classes) if len(names) == 2 else None
    rule = decision if positive_code(predictor.classes, positive) == own else None
    return matrix, tally.scores, findings, positive, costs, predictor.origin.order, rule
