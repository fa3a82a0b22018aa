"""Made-up records of the benchmark, with only the keys that every record has."""

import json


def record(shape, seconds, tile=(64, 16), gpu="A100", **more):
    nodes, per_node = map(int, shape.split("x"))
    ranks = nodes * per_node
    per_rank = [
        {"rank": rank, "host": f"node{rank // per_node}", "device": f"{gpu} GPU-{rank:04x}", "step_seconds": seconds}
        | {"peak_bytes": 1, "peak_host_bytes": 1}
        for rank in range(ranks)
    ]
    grid = more.pop("grid", None)
    made = {"format_version": 1, "model": "shallow-water", "ranks": ranks, "layout": [1, ranks], "dtype": "float64"}
    made |= {"grid": grid or [tile[0], tile[1] * ranks], "device": "gpu", "transport": "staged", "checksum": None}
    made |= {"step_seconds": seconds, "cells_per_second": made["grid"][0] * made["grid"][1] / seconds}
    return made | {"efficiency": None if grid else 1.0, "exchange_efficiency": 0.9, "per_rank": per_rank} | more


def save(folder, *records):
    folder.mkdir(parents=True, exist_ok=True)
    for each in records:
        (folder / f"{len(list(folder.iterdir()))}.json").write_text(json.dumps(each))
    return folder
