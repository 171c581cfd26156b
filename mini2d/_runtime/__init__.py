"""What every kernel stands on: compilation and its cache, vector instructions, threads."""
