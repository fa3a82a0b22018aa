"""Split networks against plain PyTorch on the whole tensor. All run in the standing jobs, since PyTorch loads slowly.

On the stand-in the tensors are on the CPU, and the messages go through the device's buffers and streams.
"""

import concurrent.futures
import contextlib
import functools
import gc
import io
import re
import runpy
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import oceanhalo as oh
from oceanhalo.comm import transports
from oceanhalo.torch import messages, region, with_halo
from tests.support import launch
from tests.support.checks import grid, layouts, on

torch.set_num_threads(1)
on_the_cpu = pytest.mark.backends("cpu")


def same(got, expected):
    """`torch.testing`, like `backward(weights)`, would take a second to import more on each rank."""
    assert got.dtype == expected.dtype and torch.equal(got, expected), (got, expected)


def place(job):
    return "cuda" if job.backend.startswith("real-") and torch.cuda.is_available() else "cpu"


def integers(*shape, seed=0, dtype=torch.float64):
    """Small enough that sums of them are exact, in any order."""
    return torch.as_tensor(np.random.default_rng(seed).integers(-3, 4, shape)).to(dtype)


def tile_of(whole, domain, **options):
    return whole.detach()[..., *region(domain, **options)]


def padded(whole, domain, widths):
    for dimension, (name, axis) in enumerate(domain.grid.axes.items(), 1):
        below, above = widths[name]
        rows = whole.movedim(-dimension, -1)
        lines = F.pad(rows.reshape(1, -1, rows.shape[-1]), (below, above), "circular" if axis.periodic else "constant")
        whole = lines.reshape(*rows.shape[:-1], -1).movedim(-1, -dimension)
    return whole


def check_random_network(job, layout, seed):
    """Three layers, with a width for each side and a stride for each axis. Outputs and gradients are exact."""
    random, counts = np.random.default_rng(seed), [int(n) for n in layout.split("x")]
    names = "xyz"[: len(counts)]
    strides = (
        random.choice([1, 1, 2, 3], (3, len(names))) if len(names) < 3 else random.permutation(1 + np.eye(3, dtype=int))
    )
    cells = [int(n * total + random.integers(3, 9)) for n, total in zip(counts, strides.prod(axis=0), strict=True)]
    domain = job.domain(grid(*cells, periodic=[name for name in names if random.random() < 0.6]), layout=layout)
    convolve = getattr(F, f"conv{len(names)}d")
    first = whole = integers(2, 2, *cells[::-1], seed=seed).requires_grad_()
    start = tile = tile_of(whole, domain).to(place(job)).requires_grad_()
    coarse = dict.fromkeys(names, 1)
    for row in strides.tolist():
        stride = dict(zip(names, row, strict=True))
        widths = {n: tuple(random.integers(0, min(whole.shape[-d], 4) + 1, 2)) for d, n in enumerate(names, 1)}
        kernel = integers(2, 2, *(sum(widths[name]) + 1 for name in names[::-1]), seed=seed)
        whole = convolve(padded(whole, domain, widths), kernel, stride=row[::-1])
        window = with_halo(tile, domain, widths, stride=stride, coarse=coarse)
        tile = convolve(window.cpu(), kernel, stride=row[::-1]).to(place(job))
        coarse = {name: coarse[name] * stride[name] for name in names}
        same(tile.cpu(), tile_of(whole, domain, coarse=coarse))
    weights = integers(*whole.shape, seed=seed + 1)
    (whole * weights).sum().backward()
    (tile.cpu() * tile_of(weights, domain, coarse=coarse)).sum().backward()
    same(start.grad.cpu(), tile_of(first.grad, domain))


@on_the_cpu
@pytest.mark.parametrize("layout", layouts("1", "6", "1x1", "2x1", "1x5", "2x2", "3x2", "2x1x3", "1x2x2"))
@pytest.mark.slow
def test_random_strided_networks_equal_plain_pytorch(job, layout):
    for seed in range(8):
        check_random_network(job, layout, seed)


@pytest.mark.backends("staged", "cuda-aware", "nccl")
@pytest.mark.parametrize("layout", layouts("1x1", "2x1", "1x3"))
@pytest.mark.slow
def test_so_they_do_through_each_transport_of_a_gpu(job, layout):
    for seed in range(2):
        check_random_network(job, layout, seed)


@on_the_cpu
@pytest.mark.parametrize("periodic", ["", "xy"])
@pytest.mark.ranks(6)
def test_a_halo_may_be_wider_than_a_tile_and_its_fold_is_its_transpose(job, periodic):
    domain = job.domain(grid(7, 5, periodic=periodic), layout="3x2")
    whole, generator = integers(3, 5, 7), torch.Generator().manual_seed(job.rank)
    rows, columns = region(domain)
    expected = padded(whole, domain, {"x": (5, 5), "y": (5, 5)})
    expected = expected[:, rows.start : rows.stop + 10, columns.start : columns.stop + 10]
    same(with_halo(tile_of(whole, domain), domain, 5), expected)
    tile = torch.randn(tile_of(whole, domain).shape, dtype=torch.float64, generator=generator, requires_grad=True)
    window = with_halo(tile, domain, 5)
    weights = torch.randn(window.shape, dtype=torch.float64, generator=generator)
    (window * weights).sum().backward()
    forward, backward = (job.comm.allreduce((a * b).sum().item()) for a, b in [(window, weights), (tile, tile.grad)])
    assert forward == pytest.approx(backward, rel=1e-13) and abs(forward) > 1


@pytest.mark.ranks(3)
def test_any_dtype_and_any_order_in_memory(job):
    domain = job.domain(grid(10, 3, periodic="x"), layout="3x1")
    floats = (torch.bfloat16, torch.float16, torch.float32, torch.complex128)
    orders = [
        lambda tile: tile,
        lambda tile: tile.mT.contiguous().mT,
        lambda tile: tile[:, :1].expand_as(tile),
        lambda tile: tile.contiguous(memory_format=torch.channels_last),
    ]
    for dtype, order in [*zip(floats, orders, strict=True), (torch.bool, orders[0]), (torch.int64, orders[1])]:
        whole = integers(1, 1, 3, 10, dtype=dtype).expand(1, 3, 3, 10)
        tile = order(tile_of(whole, domain).to(place(job))).requires_grad_(dtype in floats)
        window, columns = with_halo(tile, domain, 1), region(domain)[1]
        same(window.cpu(), padded(whole, domain, {"x": (1, 1), "y": (1, 1)})[..., columns.start : columns.stop + 2])
        assert window.is_contiguous(memory_format=torch.channels_last) == (order is orders[3])
        if dtype in floats:
            window.sum().real.backward()
            readers = tile.new_ones(tile.shape)
            readers[..., [0, -1]] = 2
            same(tile.grad, readers)
    assert with_halo(tile[:0], domain, 1).shape == (0, *window.shape[1:])


@on_the_cpu
@pytest.mark.ranks(2)
@pytest.mark.slow
def test_second_derivatives_forward_mode_and_recomputing(job):
    domain = job.domain(grid(9, periodic="x"))
    whole, direction, kernel = integers(1, 1, 9), integers(1, 1, 9, seed=1), integers(1, 1, 3, seed=2)

    def derivatives(pad, values, along):
        layer = lambda values: F.conv1d(pad(values), kernel) ** 3
        values.requires_grad_()
        (slope,) = torch.autograd.grad(checkpoint(layer, values, use_reentrant=False).sum(), values, create_graph=True)
        return slope, *torch.autograd.grad(slope, values, along), torch.func.jvp(layer, (values,), (along,))[1]

    with torch.inference_mode():  # which must leave the buffers fit for what follows
        with_halo(tile_of(whole, domain), domain, 1)
    got = derivatives(lambda tile: with_halo(tile, domain, 1), tile_of(whole, domain), tile_of(direction, domain))
    expected = derivatives(lambda values: F.pad(values, (1, 1), "circular"), whole, direction)
    for ours, theirs in zip(got, expected, strict=True):
        same(ours, tile_of(theirs, domain))


@on_the_cpu
@pytest.mark.ranks(2)
def test_a_compiled_network_has_only_its_own_arithmetic_traced(job):
    domain, graphs = job.domain(grid(4, periodic="x")), []
    backend = lambda graph, inputs: (graphs.append(graph), graph)[1]
    network = torch.compile(lambda tile: 3 * with_halo(2 * tile, domain, 1), backend=backend)
    for value in (1.0, 2.0, 3.0):
        tile = torch.full((2,), value * job.rank, requires_grad=True)
        (window := network(tile)).sum().backward()
        own, other = 6 * value * job.rank, 6 * value * (1 - job.rank)
        assert (window.tolist(), tile.grad.tolist(), len(graphs)) == ([other, own, own, other], [12, 12], 2)


@pytest.mark.ranks(2)
def test_the_backward_pass_may_run_in_another_thread_as_it_does_for_cuda_tensors(job):
    domain = job.domain(grid(8, periodic="x"))
    tile = torch.zeros(4, device=place(job), requires_grad=True)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(with_halo(tile, domain, 1).sum().backward).result()
    assert tile.grad.tolist() == [2, 1, 1, 2]


@on_the_cpu
@pytest.mark.parametrize(("layout", "neighbours"), [on(2, "2x1", 1), on(4, "2x2", 3), on(6, "3x2", 5), on(6, "6x1", 2)])
def test_one_message_goes_to_each_neighbour_and_nothing_else_is_sent(job, layout, neighbours):
    domain = job.domain(grid(13, 9, periodic="xy"), layout=layout)
    tile = tile_of(integers(2, 32, 9, 13), domain).requires_grad_()
    with_halo(tile, domain, 1)
    sent, start, watchdog = [], transports._HostChannel.start, domain._oh_core.comm.watchdog
    job.patch.setattr(transports._HostChannel, "start", lambda self: (sent.append(self._outgoing), start(self)))
    before = watchdog.operations
    with_halo(tile, domain, 1).sum().backward()
    assert watchdog.operations - before == len(sent) == 2
    for parts in sent:
        assert len(parts) == len({peer for peer, _ in parts}) == neighbours
    rows, columns = tile.shape[-2:]
    halo = 2 * rows + 4 + 2 * columns * (domain.layout[1] > 1)
    assert sum(part.nbytes for _, part in sent[1]) == 2 * 32 * 8 * halo


@pytest.mark.ranks(2)
@pytest.mark.nvidia  # dpnp's arrays take no weak references
def test_buffers_are_bounded_and_go_with_the_domain(job):
    job.patch.setattr(messages, "_MOST_CHANNELS", 2)
    domain, buffers = job.domain(grid(8, periodic="x")), []
    channel = transports.Transport.channel
    noted = lambda self, send, *more: (buffers.append(weakref.ref(send)), channel(self, send, *more))[1]
    job.patch.setattr(transports.Transport, "channel", noted)
    for batch in (1, 2, 1, 3, 1, 2):
        tile = torch.full((batch, 4), job.rank, dtype=torch.float64, device=place(job))
        assert with_halo(tile, domain, 1)[-1].tolist() == [1 - job.rank, *[job.rank] * 4, 1 - job.rank]
    assert [each() is not None for each in buffers] == [True, False, False, True]
    del domain
    gc.collect()
    assert not any(each() is not None for each in buffers)


def train(job, layout):
    """The example's names, and the losses that it prints."""
    job.patch.setattr(
        oh, "Domain", functools.partial(oh.domain.domain.Domain, comm=job.comm, layout=layout, threads=1, **job.options)
    )
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        names = runpy.run_path(launch.ROOT / "examples/split_network.py")
    return names, [float(each) for each in re.findall(r"loss (.*)", printed.getvalue())]


@functools.cache
def trained_whole():
    """The same training, with nothing of ours."""
    torch.manual_seed(0)
    convolution = functools.partial(torch.nn.Conv2d, kernel_size=3, padding=1, padding_mode="circular", dtype=float)
    layers = [convolution(1, 32), torch.nn.ReLU(), convolution(32, 32, stride=2), torch.nn.ReLU(), convolution(32, 1)]
    network, losses = torch.nn.Sequential(*layers), []
    n, _, y, x = np.ogrid[1:5, :1, :46, :70]
    pictures = torch.as_tensor(np.sin(2 * np.pi * (n * x / 70 + y / 46)))
    for _ in range(20):
        loss = F.mse_loss(network(pictures), pictures[..., ::2, ::2].abs())
        gradients = torch.autograd.grad(loss, network.parameters())
        for weights, gradient in zip(network.parameters(), gradients, strict=True):
            weights.data -= 0.05 * gradient
        losses.append(loss.item())
    return losses, [each.numpy(force=True) for each in network.parameters()]


@on_the_cpu
@pytest.mark.parametrize("layout", layouts("1x1", "3x2", "1x4"))
@pytest.mark.slow
def test_the_example_has_the_losses_and_weights_of_plain_pytorch(job, layout):
    names, losses = train(job, layout)
    expected, weights = job.comm.bcast(None if job.rank else trained_whole())
    for ours, theirs in zip(names["layers"].parameters(), weights, strict=True):
        np.testing.assert_allclose(ours.numpy(force=True), theirs, rtol=0, atol=1e-14)
    if job.rank == 0:
        assert losses == pytest.approx(expected, rel=1e-13) and losses[-1] < losses[0] / 20


def saved_bytes(network, pictures):
    """Of the activations that autograd keeps for the backward pass."""
    storages = {}

    def note(tensor):
        if not isinstance(tensor, torch.nn.Parameter):
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        network(pictures)
    return sum(storage.nbytes() for storage in storages.values())


@on_the_cpu
@pytest.mark.parametrize("layout", layouts("1x1", "2x1", "2x2", "3x2"))
def test_memory_for_activations_falls_as_one_over_the_ranks(job, layout):
    domain = job.domain(grid(250, 190, periodic="xy"), layout=layout)
    layers = [torch.nn.Conv2d(*each) for each in [(1, 32, 3), (32, 32, 3, 2), (32, 1, 3)]]

    def network(pad, values):
        for layer, options in zip(layers, [{}, {"stride": 2}, {"coarse": 2}], strict=True):
            values = layer(pad(values, **options)).relu()

    plain = functools.partial(network, lambda values, **_: F.pad(values, (1, 1, 1, 1), "circular"))
    split = functools.partial(network, lambda tile, **options: with_halo(tile, domain, 1, **options))
    pictures = torch.ones(1, 1, 190, 250)
    whole = job.comm.bcast(None if job.rank else saved_bytes(plain, pictures))
    assert saved_bytes(split, tile_of(pictures, domain)) == pytest.approx(whole / job.ranks, rel=0.04)


@on_the_cpu
@pytest.mark.ranks(3)
def test_bad_input_is_refused_on_all_ranks_and_harms_nothing(job):
    domain = job.domain(grid(10, 4, periodic="x"), layout="3x1")
    tile = tile_of(integers(4, 10), domain)
    calls = {
        "takes a tensor.*ndarray": lambda: with_halo(tile.numpy(), domain, 1),
        "dense tensor": lambda: with_halo(tile.to_sparse(), domain, 1),
        "must be a Domain": lambda: with_halo(tile, domain.grid, 1),
        "width must be a whole number, 0 or more, not -1": lambda: with_halo(tile, domain, -1),
        r"width must be a whole number.*\(1, 1, 1\)": lambda: with_halo(tile, domain, {"x": (1, 1, 1)}),
        "width must be one number, or name its axes": lambda: with_halo(tile, domain, (1, 2)),
        "axis of width cannot be 'z'": lambda: with_halo(tile, domain, {"z": 1}),
        "stride must be a whole number, 1 or more": lambda: with_halo(tile, domain, 1, stride=0),
        "coarse must be a whole number": lambda: region(domain, coarse=1.5),
        "wrap more than once round the 10 cell": lambda: with_halo(tile, domain, 11),
        "one cell in 6 along x leaves 2 cell": lambda: with_halo(tile, domain, 1, stride=6),
        "one cell in 8 along x": lambda: region(domain, coarse=8),
        r"On rank 0: The tile has the shape \[3\]": lambda: with_halo(tile[0], domain, 1),
        r"On rank 2: .*\[4, 3\].*\[\.\.\., y, x\] are \[\.\.\., 4, 4\]": lambda: with_halo(tile[:, :3], domain, 1),
        "On rank 1: .*stride=": lambda: with_halo(tile[::2, ::2], domain, 1, coarse=2),
        "calls differ": lambda: with_halo(tile, domain, 1 + job.rank // 2),
    }
    for words, call in calls.items():
        with pytest.raises(oh.Error, match=words):
            call()
    same(with_halo(tile, domain, 1)[1:-1, 1:-1], tile)
    with pytest.raises(oh.Error, match="coarse="):
        with_halo(tile[::2, ::2], domain, 1)


DIFFERENCES = {
    "batch": lambda pad, tile, rank: pad(tile[: 1 + rank]),
    "leading shape": lambda pad, tile, rank: pad(tile.unsqueeze(rank)),
    "dtype": lambda pad, tile, rank: pad(tile.to([torch.float16, torch.bfloat16][rank])),
    "gradient": lambda pad, tile, rank: pad(tile.detach() if rank else tile),
    "layer": lambda pad, tile, rank: [pad(tile), pad(tile)][rank].sum().backward(),
    "direction": lambda pad, tile, rank: [pad, torch.Tensor.backward][rank]([tile, pad(tile).sum()][rank]),
}


@pytest.mark.backends("cpu", "staged")
@pytest.mark.parametrize("difference", DIFFERENCES)
@pytest.mark.ranks(2)
def test_ranks_that_disagree_are_caught(job, difference):
    pad = functools.partial(with_halo, domain=job.domain(grid(8, periodic="x")), width=1)
    with pytest.raises(oh.Error, match=r"The ranks' calls differ.*with_halo"):
        DIFFERENCES[difference](pad, torch.zeros(2, 4, requires_grad=True), job.rank)


@on_the_cpu
@pytest.mark.ranks(3)
def test_a_region_is_a_fields_and_coarse_ones_share_out_every_cell(job):
    domain = job.domain(grid(23, 5), layout="3x1")
    assert region(domain) == domain.field("T").region
    # The cells 0, 3, ... 21, in tiles that begin at 0, 7 and 15.
    assert region(domain, coarse={"x": 3}) == (slice(0, 5), [slice(0, 3), slice(3, 5), slice(5, 8)][job.rank])


def test_pytorch_is_loaded_only_on_demand_and_its_absence_has_a_remedy():
    code = (
        "import sys, oceanhalo; assert 'torch' not in sys.modules; sys.modules['torch'] = None; import oceanhalo.torch"
    )
    assert "which oceanhalo.torch needs. Run pip install torch" in launch.run("-c", code).stderr
