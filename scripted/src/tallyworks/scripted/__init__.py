"""A scripted model provider for the demo, tests and benchmarks."""
