import mxnet

x = mxnet.nd.ones((2, 2), ctx=mxnet.gpu())
total = (mxnet.nd.dot(x, x) + 1).sum().asscalar()
