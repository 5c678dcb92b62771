"""`foldwise app`: forms become arguments of the command line, which does the work."""
