import paddle

paddle.set_device("gpu")
x = paddle.ones([2, 2])
total = (paddle.matmul(x, x) + 1).sum()
