"""The textbook posterior by hand in NumPyro, with W on the principal axes of the changes."""

import numpyro

# Before JAX starts: one device for each chain, and the precision that the small noise needs.
numpyro.set_host_device_count(4)
numpyro.enable_x64()

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import xarray as xr  # noqa: E402
from numpyro import distributions, infer  # noqa: E402

from benchmarks.rivals import K, principal_frame  # noqa: E402


def sampler(Y):
    """A function from a seed to the posterior, which compiles at its first call."""
    S, scale, frame, start, noise = principal_frame(Y)

    def model():
        Z = numpyro.sample("Z", distributions.ImproperUniform(distributions.constraints.real, (), start.shape))
        W = numpyro.deterministic("W", frame @ Z)
        sigma = numpyro.sample("sigma", distributions.HalfNormal(scale))
        root = jnp.linalg.cholesky(W.T @ W + sigma**2 * jnp.eye(K))
        explained = jnp.trace(jax.scipy.linalg.cho_solve((root, True), W.T @ S @ W))
        log_det = (len(S) - K) * jnp.log(sigma**2) + 2 * jnp.log(jnp.diag(root)).sum()
        numpyro.factor("prior", -((W / scale) ** 2).sum() / 2)
        numpyro.factor("changes", -len(Y) / 2 * (log_det + (S.trace() - explained) / sigma**2))

    kernel = infer.NUTS(model, init_strategy=infer.init_to_value(values={"Z": start, "sigma": noise}))
    chains = infer.MCMC(kernel, num_warmup=500, num_samples=1000, num_chains=4, progress_bar=False)

    @jax.jit
    def draws(seed):
        chains.run(jax.random.key(seed))
        return chains.get_samples(group_by_chain=True)

    def sample(seed):
        found = jax.device_get(draws(seed))
        dims = ("chain", "draw")
        return xr.Dataset({"W": ((*dims, "maturity", "component"), found["W"]), "sigma": (dims, found["sigma"])})

    return sample
