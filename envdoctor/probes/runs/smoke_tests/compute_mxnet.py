import mxnet

x = mxnet.nd.ones((2, 2), ctx=mxnet.gpu())
total = (mxnet.nd.dot(x, x) + 1).sum().asscalar()
if float(total) != 12:
    raise ArithmeticError("computed " + str(total) + " in place of 12")
