"""An estimator's parameters, declared once."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

Estimator = TypeVar("Estimator")


@dataclass_transform(eq_default=False)
def with_parameters(cls: type[Estimator]) -> type[Estimator]:
    """Give a class the constructor that scikit-learn asks for, which only stores its fields."""
    dataclass(eq=False, repr=False, match_args=False)(cls)
    # Dask and others know a dataclass by its fields alone, so would take two fits for the same.
    delattr(cls, "__dataclass_fields__")
    return cls
