"""How information gain responds to lengthscale and noise, and sensors placed by its gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from common import options, save
from matplotlib.figure import Figure

import jbandit as jb

arguments = options(__doc__, sensors=16, steps=200)
LENGTHSCALE, NOISE = 0.3, 0.05


def gain(points: jax.Array, log_lengthscale: float, log_noise: float) -> jax.Array:
    kernel = jb.gp.Matern(2.5, jnp.exp(log_lengthscale))
    return jb.gp.information_gain(kernel, points, jnp.exp(log_noise))


slopes = jax.jit(jax.value_and_grad(gain, (0, 1, 2)))
here = np.log([LENGTHSCALE, NOISE])
points = 0.3 + 0.3 * jax.random.uniform(jax.random.key(0), (arguments.sensors, 2))
optimizer = optax.adam(optax.cosine_decay_schedule(0.01, arguments.steps))
state, path, gains = optimizer.init(points), [points], []
for _ in range(arguments.steps):
    value, (by_points, *_) = slopes(points, *here)
    updates, state = optimizer.update(-by_points, state)
    points = jnp.clip(points + updates, 0, 1)
    path.append(points)
    gains.append(float(value))
print(f"Moving the sensors raised the gain from {gains[0]:.2f} to {gains[-1]:.2f} nats")

figure = Figure((12, 3.8), layout="constrained")
panels = figure.subplots(1, 3)
for which, (name, ax) in enumerate(zip(["lengthscale", "noise variance"], panels, strict=False)):
    values = np.exp(here[which]) * np.geomspace(0.05, 20, 40)
    settings = [np.where(np.arange(2) == which, np.log(value), here) for value in values]
    ax.semilogx(values, [slopes(points, *setting)[1][1 + which] for setting in settings])
    ax.set(xlabel=name, ylabel=f"d gain / d log {name}")
panels[2].plot(*np.moveaxis(path, -1, 0), color="0.7", linewidth=1)
panels[2].plot(*points.T, "o")
panels[2].set(aspect="equal", title=f"From {gains[0]:.1f} to {gains[-1]:.1f} nats")
save(figure, arguments.out, __file__)
