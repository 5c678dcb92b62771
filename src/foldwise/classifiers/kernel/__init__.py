"""Methods that score a row by its kernel values with training rows."""
