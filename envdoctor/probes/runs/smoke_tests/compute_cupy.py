import cupy

x = cupy.ones((2, 2), "float32")
total = (x.dot(x) + 1).sum()
if float(total) != 12:
    raise ArithmeticError("computed " + str(total) + " in place of 12")
