"""The programs of `--smoke`. Each runs by itself in the examined Python, takes its arguments from `sys.argv`, and
leaves what it has computed in `total`, which must be 12. The doctor never imports them.

A computation has a matrix product, which needs cuBLAS, and arithmetic on its elements, which needs the framework's
own kernels. Most add a convolution, which needs cuDNN; its kernel is the identity. ROCm's builds take the same code.
The result is read back, because most errors are reported only then.
"""
