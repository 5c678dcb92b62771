"""How many different labels a target may have, and still be a set of classes."""

FEW_CLASSES = 20
CLASS_LIMIT = 1_000


def most_classes(n_rows: int) -> int:
    """A target with more values than this is taken for a measurement or an identifier."""
    return min(CLASS_LIMIT, max(FEW_CLASSES, n_rows // 2))
