"""What every layer stands on: compiling, threads, errors and safe writing. Private."""
