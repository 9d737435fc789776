"""Stands for your kernel library. It uses PyTorch's own operators, so that the examples also run without a GPU."""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def rows(count):
    return torch.randn(count, 1024, device=DEVICE)


def softmax(x):
    return torch.softmax(x, dim=-1)


def naive_softmax(x):
    powers = (x - x.amax(dim=-1, keepdim=True)).exp()
    return powers / powers.sum(dim=-1, keepdim=True)
