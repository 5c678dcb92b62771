"""Every estimator, in small configurations, for the tests that all of them must pass."""

import foldwise as fw

DEFAULTS = [
    fw.AdaBoostClassifier(n_estimators=10),
    fw.AdditiveClassifier(max_iter=60),
    fw.CascadeClassifier(random_state=0),
    fw.DecisionTreeClassifier(random_state=0),
    fw.GradientBoostingClassifier(n_estimators=20, random_state=0),
    fw.KNeighborsClassifier(),
    fw.KernelPerceptron(random_state=0),
    fw.KernelRidgeClassifier(random_state=0),
    fw.LinearSVC(random_state=0),
    fw.LogisticRegression(),
    fw.NaiveBayes(),
    fw.Perceptron(random_state=0),
    fw.RandomForestClassifier(n_estimators=10, random_state=0),
    fw.SVC(),
]

VARIANTS = [
    fw.AdaBoostClassifier(n_estimators=5, max_depth=3, random_state=0),
    fw.DecisionTreeClassifier(criterion="entropy", ccp_alpha=0.01, class_weight="balanced"),
    fw.GradientBoostingClassifier(n_estimators=5, subsample=0.7, max_features=0.5, random_state=0),
    fw.KNeighborsClassifier(3, weights="distance", metric="manhattan", scale=True),
    fw.KNeighborsClassifier(2, metric="gower"),
    fw.KNeighborsClassifier(2, metric="cosine"),
    fw.KNeighborsClassifier(2, metric="chebyshev", scale=True),
    fw.KNeighborsClassifier(2, p=3, scale=True),
    fw.KernelPerceptron(kernel="poly", average=True, scale=True, random_state=0),
    fw.LinearSVC(loss="hinge", scale=True, random_state=0),
    fw.NaiveBayes(alpha=0),
    fw.Perceptron(average=True, scale=True, random_state=0),
    fw.SVC(kernel="linear", scale=True),
    fw.SVC(kernel="sigmoid", scale=True),
    fw.SVC(multiclass="margin", scale=True),
]

EVERY = DEFAULTS + VARIANTS


def is_binary_only(estimator):
    return not estimator.__sklearn_tags__().classifier_tags.multi_class


def name_of(estimator):
    return "".join(repr(estimator).split())
