"""Terminal output that also reads well in a log."""

import shutil
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def console() -> Console:
    """Text is never taken for markup: host names and paths may hold brackets."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
    return Console(width=width, markup=False, highlight=False, emoji=False, soft_wrap=False)


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1, last_is_text: bool = False
) -> Table:
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    for number, heading in enumerate(headings):
        is_text = number < text_columns or (last_is_text and number == len(headings) - 1)
        made.add_column(heading, justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        made.add_row(*map(str, row))
    return made


def size_in_words(size: int) -> str:
    power = min(4, max(0, size.bit_length() - 1) // 10)
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
