"""Measuring, resampling, tuning, comparing and diagnosing. Private."""
