"""What LinearSVC and LogisticRegression share: a path of solutions along C."""

from collections.abc import Iterator, Sequence

from sklearn.exceptions import ConvergenceWarning

from foldwise.classifiers.base import Setting
from foldwise.classifiers.linear.base import LinearClassifier
from foldwise.classifiers.linear.design import DesignMatrix, training_design
from foldwise.classifiers.linear.dual import DualAscent, suits_dual_ascent
from foldwise.classifiers.linear.form import Linear, class_scores
from foldwise.classifiers.linear.lasso import minimise_lasso
from foldwise.classifiers.linear.losses import Loss
from foldwise.classifiers.linear.newton import NewtonCG, Solution
from foldwise.classifiers.linear.small_newton import SmallNewton, is_small
from foldwise.data.labels import Labels
from foldwise.data.table import Table
from foldwise.runtime.arrays import Floats
from foldwise.runtime.messages import warn
from foldwise.runtime.stored import stored
from foldwise.runtime.threads import Workers


@stored("SolverRecord")
class SolverRecord:
    """The iterations that a linear model's solver took."""

    n_iter: int


class PenalisedClassifier(LinearClassifier):
    """Minimises a loss plus a penalty on the weights."""

    tol: float
    max_iter: int
    scale: bool

    @property
    def _strength(self) -> float:
        """The factor of the penalty, beside a loss that is summed over the rows: 1 / C."""
        raise NotImplementedError

    def _path(self, design: DesignMatrix, labels: Labels, strengths: list[float]) -> list[Solution]:
        """Solve for each strength in turn, starting from the solution before."""
        raise NotImplementedError

    def _learn(self, table: Table, labels: Labels) -> tuple[Linear, SolverRecord]:
        encoding, design = training_design(table, labels.weights, self.scale)
        [solution] = self._path(design, labels, [self._strength])
        if not solution.converged:
            warn(
                f"{type(self).__name__} did not converge in max_iter={self.max_iter} iterations. "
                f"{'Lower C' if self.scale else 'Pass scale=True, lower C'} or raise max_iter.",
                ConvergenceWarning,
                stacklevel=3,
            )
        form = Linear(encoding, solution.weights, design.means(labels.weights))
        return form, SolverRecord(int(solution.n_iter))

    def _sweep_fold(
        self, train: Table, labels: Labels, test: Table, settings: Sequence[Setting]
    ) -> Iterator[Floats]:
        encoding, design = training_design(train, labels.weights, self.scale)
        asked = [self._with(setting)._strength for setting in settings]
        strengths = sorted(set(asked), reverse=True)
        solutions = dict(zip(strengths, self._path(design, labels, strengths), strict=True))
        held_out = DesignMatrix.of(test, encoding)
        for strength in asked:
            yield class_scores(held_out, solutions[strength].weights)

    def _smooth_path(
        self,
        design: DesignMatrix,
        loss: Loss,
        penalties: Sequence[Floats],
        l1_ratio: float,
        n_threads: int,
    ) -> list[Solution]:
        """Each of `penalties` gives a strength for every column of the design."""
        limits = self.tol, self.max_iter
        if l1_ratio:
            return [
                minimise_lasso(design, loss, l1_ratio * p, (1 - l1_ratio) * p, *limits)
                for p in penalties
            ]
        solutions: list[Solution] = []
        start, spent = None, 0
        small = is_small(design, loss)
        if not small and suits_dual_ascent(design, len(loss.positives)):
            ascent = DualAscent(design, loss)
            for penalty in penalties:
                spent, converged = ascent.minimise(penalty, self.tol, -(-self.max_iter // 2))
                start = ascent.weights
                if not converged:  # Weaker penalties would be slower still.
                    break
                solutions.append(Solution(start, spent, True))
            else:
                return solutions
        with Workers(n_threads) as workers:
            newton = SmallNewton(design, loss) if small else NewtonCG(design, loss, workers, start)
            for penalty in penalties[len(solutions) :]:
                weights, n_iter, converged = newton.solve(penalty, self.tol, self.max_iter - spent)
                solutions.append(Solution(weights.copy(), spent + n_iter, converged))
                spent = 0
        return solutions
