import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayespca as bp
from bayespca.sampling.samplers import random_rotations


@given(st.integers(0, 1000), st.integers(2, 4))
def test_any_rotation_reflection_or_order_is_undone(seed, k):
    rng = np.random.default_rng(seed)
    truth = np.linalg.qr(rng.normal(size=(7, k)))[0] * 2.0 ** -np.arange(k)
    W, z = truth @ stats.ortho_group.rvs(k, 6, rng).reshape(2, 3, k, k), rng.normal(size=(2, 3, 5, k))
    loadings, scores = bp.identify(W, truth, scores=z)
    np.testing.assert_allclose(loadings, np.broadcast_to(truth, W.shape), atol=1e-10)
    np.testing.assert_allclose(scores @ loadings.mT, z @ W.mT, atol=1e-10)
    np.testing.assert_allclose(bp.identify(W).std(axis=(0, 1)), 0, atol=1e-10)


def test_labelled_draws_give_the_fits_own_loadings(example_fit):
    posterior = example_fit.idata.posterior
    found = bp.identify(posterior["W"].transpose("component", ...))
    assert found.dims == posterior["loadings"].dims
    np.testing.assert_allclose(found, posterior["loadings"], atol=1e-9)
    np.testing.assert_allclose(np.linalg.eigvalsh(example_fit.covariance())[..., :-4:-1], posterior["eigenvalues"])


def test_a_tie_draws_a_warning():
    W = np.eye(6, 3) * [3, 1, 1] + np.random.default_rng(0).normal(0, 0.05, (200, 6, 3))
    with pytest.warns(UserWarning, match="PC2 and PC3 cannot be told apart"):
        bp.identify(W)


def test_random_rotations_are_uniform():
    rotations = random_rotations(3000, 3, np.random.default_rng(0))
    np.testing.assert_allclose(rotations @ rotations.mT, np.broadcast_to(np.eye(3), rotations.shape), atol=1e-12)
    assert stats.kstest(rotations[:, 1, 2], stats.uniform(-1, 2).cdf).pvalue > 0.01
