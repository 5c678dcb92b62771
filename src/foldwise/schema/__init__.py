"""What cells mean: all that knows of kinds, notation, units and missing marks.

Every source becomes `RawColumn`s. `infer` types those of a training table, once, and `apply` reads
any later ones by the schema that it made. `frames` takes both from memory, and `dataset` and
`new_rows` from files.
"""
