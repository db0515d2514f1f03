import jax
import jax.numpy as jnp

from sknce.energy import CustomEnergy

jax.config.update("jax_enable_x64", True)


def energy(theta, X):
    return theta[0] * jnp.logaddexp(X[:, 0] - theta[1], theta[1] - X[:, 0])


vjp = jax.grad(lambda theta, X, weights: weights @ energy(theta, X))
custom = CustomEnergy(energy, [1.0, 0.0], vjp=vjp)
