import numpy
from numba import cuda


@cuda.jit
def triple(x):
    x[cuda.grid(1)] *= 3


x = cuda.to_device(numpy.ones(4))
triple[1, 4](x)
total = x.copy_to_host().sum()
if float(total) != 12:
    raise ArithmeticError("computed " + str(total) + " in place of 12")
