"""The default policy as one would first write it in JAX. It needs none of the other peers."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

INITIAL_PULLS = 4


@functools.partial(jax.jit, static_argnums=(1, 2))
def plain_jax(means: jax.Array, horizon: int, runs: int) -> jax.Array:
    """`jax.random.t` under scan and vmap."""

    def step(state: Any, key: jax.Array) -> tuple[Any, None]:
        n, mean, squares = state
        draw_key, reward_key = jax.random.split(key)
        nu = jnp.maximum(n - 2, 1)
        draws = mean + jnp.sqrt(squares / (n * nu)) * jax.random.t(draw_key, nu, n.shape)
        arm = jnp.where(n.min() < INITIAL_PULLS, n.argmin(), draws.argmax())
        reward = means[arm] + jax.random.normal(reward_key)
        deviation = reward - mean[arm]
        n = n.at[arm].add(1)
        mean = mean.at[arm].add(deviation / n[arm])
        return (n, mean, squares.at[arm].add(deviation * (reward - mean[arm]))), None

    def one(key: jax.Array) -> jax.Array:
        start = (jnp.zeros_like(means),) * 3
        n = jax.lax.scan(step, start, jax.random.split(key, horizon))[0][0]
        return n @ (means.max() - means)

    return jax.vmap(one)(jax.random.split(jax.random.key(0), runs))
