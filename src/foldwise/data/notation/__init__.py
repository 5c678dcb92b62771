"""The one rule for typing a cell, which files, frames and single rows share.

`numbers` and `dates` give a cell's possible readings, and `marks` chooses among them for a column.
`training` finds a column's kind and notation; `prediction` reads new cells by those.
"""
