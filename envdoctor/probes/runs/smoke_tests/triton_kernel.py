import torch
import triton
import triton.language as tl


@triton.jit
def triple(pointer, size: tl.constexpr):
    places = pointer + tl.arange(0, size)
    tl.store(places, tl.load(places) * 3)


x = torch.ones(4, device="cuda")
triple[(1,)](x, size=4)
total = x.sum()
