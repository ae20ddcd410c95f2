"""The fast path: compiled densities with hand-derived gradients, sampled by nutpie."""
