import sys

import torch


@torch.compile
def step(x):
    return (x * 2 + 1).sum()


total = step(torch.ones(4, device=sys.argv[1]))
