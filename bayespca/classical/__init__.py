"""Principal components without a posterior: ordinary, maximum-likelihood and sparse."""
