"""The built-in examples: four small tables that come with scikit-learn.

Their files are read directly, since importing `sklearn.datasets` takes most of a second.
"""

from importlib.resources import files

import polars as pl

from foldwise.io.batch import RawBatch, numbered_rows
from foldwise.io.context import ReadContext
from foldwise.runtime.messages import suggestion

_IRIS = [f"{part} {size} (cm)" for part in ("sepal", "petal") for size in ("length", "width")]
_WINE = [
    *("alcohol", "malic_acid", "ash", "alcalinity_of_ash", "magnesium", "total_phenols"),
    *("flavanoids", "nonflavanoid_phenols", "proanthocyanins", "color_intensity", "hue"),
    *("od280/od315_of_diluted_wines", "proline"),
]
_NUCLEI = [
    *("radius", "texture", "perimeter", "area", "smoothness", "compactness", "concavity"),
    *("concave points", "symmetry", "fractal dimension"),
]
_CANCER = [form.format(name) for form in ("mean {}", "{} error", "worst {}") for name in _NUCLEI]
_PIXELS = [f"pixel_{row}_{column}" for row in range(8) for column in range(8)]

# Each has a file, columns, a target and its classes. Those with classes have a line of heading.
_EXAMPLES = {
    "iris": ("iris.csv", _IRIS, "species", ["setosa", "versicolor", "virginica"]),
    "wine": ("wine_data.csv", _WINE, "cultivar", ["class_0", "class_1", "class_2"]),
    "breast-cancer": ("breast_cancer.csv", _CANCER, "diagnosis", ["malignant", "benign"]),
    "digits": ("digits.csv.gz", _PIXELS, "digit", []),
}


def example_batch(name: str, context: ReadContext) -> RawBatch:
    if name not in _EXAMPLES:
        raise ValueError(f"There is no example {name!r}. {suggestion(name, _EXAMPLES)}")
    context.read_as = "a built-in example"
    file, columns, target, classes = _EXAMPLES[name]
    frame = pl.read_csv(
        (files("sklearn") / "datasets" / "data" / file).read_bytes(),
        has_header=False,
        skip_rows=1 if classes else 0,
        schema=pl.Schema([*((column, pl.Float64) for column in columns), (target, pl.Int64)]),
    )
    if classes:
        frame = frame.with_columns(pl.Series(target, classes).gather(frame[target]))
    return RawBatch(frame, numbered_rows(len(frame)), target=target)
