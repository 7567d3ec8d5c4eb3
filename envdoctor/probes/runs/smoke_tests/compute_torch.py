import sys

import torch

x = torch.ones(2, 2, device=sys.argv[1])
identity = torch.nn.functional.pad(x[:1, :1], (1, 1, 1, 1))
y = torch.nn.functional.conv2d(x.mm(x)[None, None], identity[None, None], padding=1)
total = (y + 1).sum().item()
