"""Speed and accuracy, measured beside the plain ways of doing the same. Start it with benchmarks/run."""
