"""Benchmarks. Every figure is a ratio of measurements taken in one run; docs/performance.md has the method."""
