# The one list of public names: type checkers read it, and so does __init__.py.

from foldwise import metrics as metrics
from foldwise import plots as plots
from foldwise import vision as vision
from foldwise.api.auto import AutoClassifier as AutoClassifier
from foldwise.api.compare import compare as compare
from foldwise.api.compare import fit as fit
from foldwise.api.refit import refit as refit
from foldwise.api.saved_study import load_study as load_study
from foldwise.api.scorecard import scorecard as scorecard
from foldwise.api.study import Study as Study
from foldwise.api.validation import Validation as Validation
from foldwise.api.validation import validate as validate
from foldwise.classifiers.adaboost import AdaBoostClassifier as AdaBoostClassifier
from foldwise.classifiers.additive.estimator import AdditiveClassifier as AdditiveClassifier
from foldwise.classifiers.bayes.estimator import NaiveBayes as NaiveBayes
from foldwise.classifiers.boosting.estimator import (
    GradientBoostingClassifier as GradientBoostingClassifier,
)
from foldwise.classifiers.cascade import CascadeClassifier as CascadeClassifier
from foldwise.classifiers.kernel.perceptron import KernelPerceptron as KernelPerceptron
from foldwise.classifiers.kernel.polynomial import PolynomialMap as PolynomialMap
from foldwise.classifiers.kernel.ridge import KernelRidgeClassifier as KernelRidgeClassifier
from foldwise.classifiers.kernel.svm import SVC as SVC
from foldwise.classifiers.linear.logistic import LogisticRegression as LogisticRegression
from foldwise.classifiers.linear.perceptron import Perceptron as Perceptron
from foldwise.classifiers.linear.svm import LinearSVC as LinearSVC
from foldwise.classifiers.neighbours.estimator import KNeighborsClassifier as KNeighborsClassifier
from foldwise.classifiers.trees.forest import RandomForestClassifier as RandomForestClassifier
from foldwise.classifiers.trees.tree import DecisionTreeClassifier as DecisionTreeClassifier
from foldwise.evaluation.diagnostics.bias_variance import BiasVariance as BiasVariance
from foldwise.evaluation.diagnostics.bias_variance import bias_variance as bias_variance
from foldwise.evaluation.diagnostics.complexity import ComplexityCurve as ComplexityCurve
from foldwise.evaluation.diagnostics.complexity import complexity_curve as complexity_curve
from foldwise.evaluation.diagnostics.diagnosis import Diagnosis as Diagnosis
from foldwise.evaluation.diagnostics.learning import LearningCurve as LearningCurve
from foldwise.evaluation.diagnostics.learning import learning_curve as learning_curve
from foldwise.evaluation.inference.intervals import Estimate as Estimate
from foldwise.evaluation.resampling.evaluate import evaluate as evaluate
from foldwise.evaluation.resampling.result import Evaluation as Evaluation
from foldwise.evaluation.resampling.search import GridSearchCV as GridSearchCV
from foldwise.explanation.contributions import Contributions as Contributions
from foldwise.explanation.contributions import contributions as contributions
from foldwise.explanation.odds import odds_ratios as odds_ratios
from foldwise.explanation.odds_result import OddsRatios as OddsRatios
from foldwise.explanation.one_row import explain as explain
from foldwise.explanation.reasons import reasons as reasons
from foldwise.export.model_file import load as load
from foldwise.export.model_file import save as save
from foldwise.export.onnx import export_onnx as export_onnx
from foldwise.export.sql import export_sql as export_sql
from foldwise.model.model import Model as Model
from foldwise.runtime.messages import DataWarning as DataWarning
from foldwise.schema.dataset import read_table as read_table
from foldwise.schema.inspection import check_data as check_data
from foldwise.study.methods.custom import Method as Method

__version__: str
