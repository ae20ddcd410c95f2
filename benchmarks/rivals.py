"""The same posteriors written by hand in PyMC, for the benchmarks to time against."""

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt


def low_rank_log_likelihood(W, sigma, S, rows):
    """The likelihood of `rows` rows with second moment `S`, factorising only k x k."""
    N, k = S.shape[0], W.type.shape[1]
    M = W.T @ W + sigma**2 * pt.eye(k)
    root = pt.linalg.cholesky(M)
    explained = pt.trace(pt.linalg.cho_solve((root, True), W.T @ S @ W))
    log_det = (N - k) * pt.log(sigma**2) + 2 * pt.log(pt.diag(root)).sum()
    return -rows / 2 * (log_det + (np.trace(S) - explained) / sigma**2)


def normal_prior(N, k, scale, triangular=False):
    if not triangular:
        return pm.Normal("W", 0, scale, shape=(N, k))
    # Bartlett's law on the diagonal keeps the posterior of WW' that of a free W.
    below = np.tril_indices(N, -1, k)
    diagonal = scale * pt.sqrt(pm.ChiSquared("diagonal", k - np.arange(k)))
    W = pt.zeros((N, k))[below].set(pm.Normal("below", 0, scale, shape=len(below[0])))
    W = W[np.arange(k), np.arange(k)].set(diagonal)
    return pm.Deterministic("W", pt.specify_shape(W, (N, k)))


def tuned(Y, k=3, triangular=False):
    """Normal prior and independent rows, with the low-rank likelihood."""
    S = Y.T @ Y / len(Y)
    scale = np.sqrt(np.trace(S) / len(S))
    with pm.Model() as model:
        W = normal_prior(len(S), k, scale, triangular)
        sigma = pm.HalfNormal("sigma", scale)
        pm.Potential("changes", low_rank_log_likelihood(W, sigma, S, len(Y)))
    return model


def sample(compiled, seed, adaptation="low_rank"):
    return nutpie.sample(
        compiled, chains=4, draws=1000, seed=seed, adaptation=adaptation, progress_bar=False, save_warmup=False
    )
