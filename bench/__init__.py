"""Benchmarks and studies. `scripts/bench` runs them."""
