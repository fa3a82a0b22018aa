"""Train a network of 32 channels, with periodic padding and a stride, on pictures that no rank holds whole."""

import torch

import oceanhalo as oh
from oceanhalo.torch import region, with_halo


def waves(y, x):  # four pictures of one channel, as [batch, channel, y, x]
    return torch.stack([torch.sin(2 * torch.pi * (n * x / 70 + y[:, None] / 46))[None] for n in (1, 2, 3, 4)])


def network(tile):
    tile = layers[0](with_halo(tile, domain, 1)).relu()
    tile = layers[1](with_halo(tile, domain, 1, stride=2)).relu()
    return layers[2](with_halo(tile, domain, 1, coarse=2))


def summed(tensor):
    return tensor.new_tensor(domain.comm.allreduce(tensor.numpy(force=True))) if domain.ranks > 1 else tensor


domain = oh.Domain(oh.Grid(x=oh.Axis(70, periodic=True), y=oh.Axis(46, periodic=True)))
like = {"dtype": torch.float64, "device": "cuda" if domain.device == "gpu" and torch.cuda.is_available() else "cpu"}
torch.set_num_threads(domain.threads)
torch.manual_seed(0)  # the same weights on every rank
layers = torch.nn.ModuleList(torch.nn.Conv2d(*each, **like) for each in [(1, 32, 3), (32, 32, 3, 2), (32, 1, 3)])
pictures = waves(*(torch.arange(part.start, part.stop, **like) for part in region(domain)))
wanted = waves(*(2 * torch.arange(part.start, part.stop, **like) for part in region(domain, coarse=2))).abs()

for step in range(20):
    loss = ((network(pictures) - wanted) ** 2).sum() / (4 * 23 * 35)  # this rank's share of the mean
    layers.zero_grad()
    loss.backward()
    for weights in layers.parameters():
        weights.detach().sub_(0.05 * summed(weights.grad))
    loss = summed(loss).item()
    if domain.rank == 0:
        print(f"step {step}: loss {loss!r}")
