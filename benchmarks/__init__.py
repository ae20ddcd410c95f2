"""Timings against hand-written rivals, and coverage in simulation. Run with `python -m benchmarks`."""
