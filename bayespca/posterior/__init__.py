"""What follows from the draws: identification, diagnostics and the comparison with classical PCA."""
