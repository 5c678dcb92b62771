"""A study's verdict against its model, which goes wherever the model does."""

from foldwise.model.predictor import Predictor
from foldwise.runtime.messages import Finding


def cautions(predictor: Predictor) -> list[Finding]:
    """One finding if the model's study advised against using it, and otherwise none."""
    promise = predictor.origin.promise
    if promise is None or promise.is_usable is not False:
        return []
    message = f"Asked whether this model can be used, its study said: “{promise.advice}”"
    return [Finding("verdict", None, message)]
