"""Times gsbench beside its alternatives. Run `python -m benchmarks`."""
