import numpy
from numba import cuda


@cuda.jit
def triple(x):
    x[cuda.grid(1)] *= 3


x = cuda.to_device(numpy.ones(4))
triple[1, 4](x)
total = x.copy_to_host().sum()
