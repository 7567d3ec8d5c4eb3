import paddle

paddle.set_device("gpu")
x = paddle.ones([2, 2])
total = (paddle.matmul(x, x) + 1).sum()
if float(total) != 12:
    raise ArithmeticError("computed " + str(total) + " in place of 12")
