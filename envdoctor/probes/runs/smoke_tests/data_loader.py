import torch
from torch.utils.data import DataLoader

if __name__ == "__main__":
    # The batches are small, so that they fail only where every batch would.
    total = sum(batch.sum() for batch in DataLoader(torch.ones(4, 3), batch_size=2, num_workers=2))
