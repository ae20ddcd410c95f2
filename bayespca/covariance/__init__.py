"""The covariance that risk uses: the model's components, with the residual and the late maturities as observed."""
