import datetime
import os
import sys

import torch
import torch.distributed as dist
import torch.multiprocessing

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
# The ranks meet in a file, and listen on the loopback interface alone.
LOCAL = {"GLOO_SOCKET_IFNAME": LOOPBACK, "NCCL_SOCKET_IFNAME": "=" + LOOPBACK, "NCCL_NET": "Socket"}
UNUSED = {"NCCL_IB_DISABLE": "1", "NCCL_NET_PLUGIN": "none", "NCCL_OOB_NET_ENABLE": "0", "NCCL_RAS_ENABLE": "0"}


def run_rank(rank, ranks, backend, store):
    if backend == "nccl":
        torch.cuda.set_device(rank)
    dist.init_process_group(backend, "file://" + store, datetime.timedelta(seconds=120), ranks, rank)
    x = torch.ones(1, device="cuda" if backend == "nccl" else "cpu")
    dist.all_reduce(x)
    if x.item() != ranks:
        raise ArithmeticError("the sum over " + str(ranks) + " ranks is " + str(x.item()))
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.update(LOCAL, **UNUSED)
    for name in ("NCCL_COMM_ID", "NCCL_SOCKET_FAMILY"):
        os.environ.pop(name, None)
    backend = "nccl" if sys.argv[1] == "cuda" else "gloo"
    ranks = max(1, torch.cuda.device_count()) if backend == "nccl" else 2
    method = "fork" if backend == "gloo" and sys.platform == "linux" else "spawn"  # CUDA does not survive a fork
    torch.multiprocessing.start_processes(run_rank, (ranks, backend, __file__ + ".store"), ranks, start_method=method)
