"""Times every public estimator, sampler and strategy: `python -m benches.sweep --help`."""
