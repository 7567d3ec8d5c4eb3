import sys

import jax
import jax.numpy

# Without a GPU, JAX chooses: it may have a TPU, and JAX_PLATFORMS may leave the CPU out.
x = jax.device_put(jax.numpy.ones((2, 2)), jax.devices("gpu" if sys.argv[1] == "cuda" else None)[0])
identity = jax.numpy.pad(x[:1, :1], 1)
y = jax.lax.conv(x.dot(x)[None, None], identity[None, None], (1, 1), "SAME")
total = (y + 1).sum()
