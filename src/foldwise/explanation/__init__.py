"""Why a model answers as it does: contributions, reasons and each method's own terms.

The package is not named `explain`, because importing it would hide the function of that name.
"""
