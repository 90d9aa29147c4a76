"""Times each feature beside its peers. See docs/benchmarks.md."""
