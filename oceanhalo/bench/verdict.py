"""Where the time went, in plain sentences."""

import statistics

from oceanhalo.bench.record import Record

_NEGLIGIBLE = 0.04
NOT_A_GPU = "not a GPU"
WHY_NOT_A_GPU = "the device is a processor that runs the GPU's kernels, so these times are no GPU's"


def processor_mark(is_processor: bool) -> str:
    """What follows the name of a device or a run, if a processor ran the GPU's kernels."""
    return f" ({NOT_A_GPU})" if is_processor else ""


def verdict(record: Record) -> str:
    if record.device_is_processor:
        return f"This run checks the results, not the speed: {WHY_NOT_A_GPU}. To time this machine, pass --device cpu."
    if record.sharing:
        return (
            f"{'; '.join(record.sharing)}. So these times show that sharing, and not how the job scales: "
            "give each rank a core or a GPU of its own to measure that."
        )
    if record.ranks == 1:
        return "One rank has no neighbours to wait for. Launch more with mpirun to see the scaling."
    share, cause = max(_losses(record))
    if share < _NEGLIGIBLE:
        return f"Communication, imbalance and contention each cost under {_NEGLIGIBLE:.0%} of a step."
    return f"The largest loss, {share:.0%} of a step, is {cause}."


def _losses(record: Record) -> list[tuple[float, str]]:
    """What the real run loses against one rank alone, as shares of a step, each with its cause."""
    step, ranks = record.step_seconds, record.per_rank
    isolated = [each.isolated_step_seconds or 0.0 for each in ranks]
    typical, slow = statistics.median_low(isolated), ranks[isolated.index(max(isolated))]
    losses = [
        (1 - record.isolated_step_seconds / step, "communication. Try --tune, or a larger tile"),
        (
            (record.isolated_step_seconds - typical) / step,
            f"imbalance: even with no messages the ranks' speeds differ, and rank {slow.rank} on "
            f"{slow.host} is the slowest",
        ),
    ]
    if record.alone_step_seconds is not None:
        cause = "contention: with no messages, ranks run slower side by side, as they share memory, cache or power"
        losses.append(((typical - record.alone_step_seconds) / step, cause))
    return losses


def warnings(record: Record) -> list[str]:
    found = []
    ranks = record.per_rank
    models = sorted({each.hardware for each in ranks})
    if len(models) > 1:
        found.append(f"The hardware is mixed ({', '.join(models)}), so the slowest sets the pace.")
    noise = max(each.step_spread_seconds / each.step_seconds for each in ranks)
    if noise > 0.1:
        found.append(f"The samples spread by {noise:.0%}, so the machine is noisy. A longer --seconds steadies them.")
    if record.recomputed:
        found.append("The tape did not hold every step, so the times include steps that ran forward again.")
    if record.ran_on == "gpu":
        if min(each.busy_fraction for each in ranks) < 0.5 or record.isolated_step_seconds < 15e-6:
            found.append("The tile is so small that launches and messages set the pace, not the GPU. Enlarge it.")
        if record.field_bytes <= record.cache_bytes and not record.gradient:
            found.append("The fields fit in the GPU's L2 cache, so the rate says nothing of its memory.")
    return found
