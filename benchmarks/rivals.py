"""The same posteriors written by hand in PyMC, for the benchmarks to time against."""

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from bayespca.model.noise import NOISE_SHAPE
from bayespca.model.priors import ARD, ARD_SHAPE, Normal

K = 3


def log_det(matrix):
    return 2 * pt.log(pt.diag(pt.linalg.cholesky(matrix))).sum()


def low_rank_log_likelihood(W, sigma, S, rows, k=K):
    """Of `rows` rows with second moment `S`, factorising only k x k."""
    root = pt.linalg.cholesky(W.T @ W + sigma**2 * pt.eye(k))
    explained = pt.trace(pt.linalg.cho_solve((root, True), W.T @ S @ W))
    log_det = (len(S) - k) * pt.log(sigma**2) + 2 * pt.log(pt.diag(root)).sum()
    return -rows / 2 * (log_det + (np.trace(S) - explained) / sigma**2)


def triangular_normal(size, scale):
    """Bartlett's law on the diagonal keeps the posterior of W W' that of a free W."""
    below, diagonal = np.tril_indices(size, -1, K), np.arange(K)
    W = pt.zeros((size, K))[below].set(pm.Normal("below", 0, scale, shape=len(below[0])))
    W = W[diagonal, diagonal].set(scale * pt.sqrt(pm.ChiSquared("diagonal", K - diagonal)))
    return pm.Deterministic("W", W)


def principal_frame(Y):
    """S, the priors' scale, the matrix that takes evenly scaled coordinates to W, their start, and sigma's."""
    S = Y.T @ Y / len(Y)
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(S))
    noise = variances[K:].mean()
    frame = axes * np.sqrt(np.append(variances[:K], np.full(len(S) - K, noise)))
    return (
        S,
        np.sqrt(np.trace(S) / len(S)),
        frame,
        np.eye(len(S), K) * np.sqrt(1 - noise / variances[:K]),
        np.sqrt(noise),
    )


def textbook(Y, form):
    """Normal prior and independent rows: with a dense likelihood, or tuned with a free, triangular or turned W."""
    S, scale, frame, start, noise = principal_frame(Y)
    with pm.Model() as model:
        if form == "turned":
            W = pm.Deterministic("W", frame @ pm.Flat("Z", shape=start.shape, initval=start))
            pm.Potential("prior", -((W / scale) ** 2).sum() / 2)
        elif form == "triangular":
            W = triangular_normal(len(S), scale)
        else:
            W = pm.Normal("W", 0, scale, shape=(len(S), K))
        sigma = pm.HalfNormal("sigma", scale, initval=noise if form == "turned" else None)
        if form == "dense":
            pm.MvNormal("changes", np.zeros(len(S)), W @ W.T + sigma**2 * np.eye(len(S)), observed=Y)
        else:
            pm.Potential("changes", low_rank_log_likelihood(W, sigma, S, len(Y)))
    return model


def latent(problem):
    """Any of the family: a free W, and the dense likelihood of S or, with gaps, a low-rank one for each pattern."""
    panel, size, scale = problem.panel, problem.size, problem.w_scale
    with pm.Model() as model:
        if isinstance(problem.prior, Normal | ARD):
            if isinstance(problem.prior, ARD):
                scale = pt.sqrt(pm.InverseGamma("variance", ARD_SHAPE, scale**2, shape=K, initval=np.ones(K)))
            W = pm.Normal("W", 0, scale, shape=(size, K))
        else:
            W = pm.Flat("W", shape=(size, K), initval=np.eye(size, K))
            correlation = problem.prior.correlation(panel.columns)
            roughness = np.eye(size) if correlation is None else correlation
            rough = W.T @ np.linalg.inv(roughness) @ W
            pm.Potential(
                "prior",
                K / 2 * log_det(W.T @ W) - size / 2 * log_det(rough) - K * log_det(W.T @ W + scale**2 * np.eye(K)),
            )
        if problem.noise_count > 1:
            sigma = pm.Deterministic(
                "sigma", pt.sqrt(pm.InverseGamma("noise", NOISE_SHAPE, problem.sigma_scale**2, shape=size))
            )
        else:
            sigma = pm.HalfNormal("sigma", problem.sigma_scale)
        if panel.has_gaps:
            parts = [(np.flatnonzero(seen), root[:, seen], rows) for seen, root, rows in problem.evidence.blocks]
            pm.Potential(
                "changes", sum(low_rank_log_likelihood(W[seen], sigma, R.T @ R / m, m) for seen, R, m in parts)
            )
        else:
            root = pt.linalg.cholesky(W @ W.T + sigma**2 * np.eye(size))
            distance = pt.trace(pt.linalg.cho_solve((root, True), panel.second_moment(K)))
            pm.Potential("changes", -panel.effective_rows * (pt.log(pt.diag(root)).sum() + distance / 2))
    return model


def joint(problem):
    """Several curves under the default prior. W is triangular in the eigenbasis of S: a free W is 100 times slower."""
    size, k, S = problem.size, problem.k, problem.panel.second_moment(problem.k)
    below, diagonal = np.tril_indices(size, -1, k), np.arange(k)
    with pm.Model() as model:
        logs = pm.Flat("diagonal", shape=k, initval=np.log(problem.evidence.eigenvalues[:k]) / 2)
        T = pt.zeros((size, k))[below].set(pm.Flat("below", shape=len(below[0])))[diagonal, diagonal].set(pt.exp(logs))
        pm.Potential("jacobian", (k - diagonal) @ logs)
        W = pm.Deterministic("W", problem.evidence.axes @ T)
        sigma = pm.HalfNormal("sigma", problem.sigma_scale)
        pm.Potential("prior", (k - size) / 2 * log_det(W.T @ W) - k * log_det(W.T @ W + problem.w_scale**2 * np.eye(k)))
        pm.Potential("changes", low_rank_log_likelihood(W, sigma, S, problem.panel.effective_rows, k))
    return model


def bolt_on(panel, scores, student):
    scores = scores * np.sqrt(len(scores) / panel.divisor)
    with pm.Model() as model:
        sd = pm.HalfCauchy("score_sd", np.sqrt(np.diag(panel.second_moment(K)).mean()), shape=K)
        law = pm.Normal.dist(0, sd)
        if student:
            df = pm.Deterministic("df", 2 + pm.Gamma("excess", 2, 0.1, shape=K))
            law = pm.StudentT.dist(df, sigma=sd * pt.sqrt(1 - 2 / df))
        pm.Potential("scores", panel.effective_rows / len(scores) * pm.logp(law, scores).sum())
    return model


def sample(compiled, seed, adaptation="low_rank"):
    options = {"chains": 4, "draws": 1000, "progress_bar": False, "save_warmup": False}
    return nutpie.sample(compiled, seed=seed, adaptation=adaptation, **options).posterior
