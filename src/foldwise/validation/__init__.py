"""A fitted model against new rows: drift, promises, calibration, groups and an older model."""
