import cupy

x = cupy.ones((2, 2), "float32")
total = (x.dot(x) + 1).sum()
