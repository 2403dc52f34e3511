"""The output that several commands share."""

import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from numbers import Real
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Column, Table
from rich.text import Text

#: The seconds between two updates of a bar, and between two plain lines.
BAR_INTERVAL, LINE_INTERVAL = 0.1, 30


def progress_bar(items: Iterable, title: str, total: int) -> Iterable:
    """A bar on a terminal. A log file or a pipe gets a plain line now and then."""
    # Refreshed by a thread, it would disturb timings.
    bar = Progress(transient=True, auto_refresh=False)
    task, shown = bar.add_task(title, total=total or None), time.monotonic()
    on_terminal = bar.console.is_terminal
    with bar if on_terminal else nullcontext():
        for done, item in enumerate(items, 1):
            yield item
            bar.advance(task)
            if time.monotonic() - shown < (BAR_INTERVAL if on_terminal else LINE_INTERVAL):
                continue
            shown = time.monotonic()
            if on_terminal:
                bar.refresh()
            else:
                print(f'{title}: {done:,} of {total:,}', file=sys.stderr, flush=True)


def print_scores(
    title: str, scores: Mapping[str, Any], intervals: Mapping[str, Sequence[float]] | None = None
) -> None:
    from mmengine.dist import is_main_process

    if not is_main_process():
        return
    numbers = {name: value for name, value in scores.items() if isinstance(value, Real)}
    if numbers:
        print(f'\n{title}')
    width = max([24, *map(len, numbers)]) + 2
    for name, value in numbers.items():
        # COCO scores -1 where the data has no object of that size.
        shown = 'n/a' if value == -1 else f'{value:.3f}'
        if interval := (intervals or {}).get(name):
            shown = '{:<8} (95% interval {:.3f} to {:.3f})'.format(shown, *interval)
        print(f'  {name:<{width}}{shown}')


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """Rows with the same keys, never cut to the terminal's width. Figures are set flush right."""
    figures = {name: any(row[name][:1].isdigit() for row in rows) for name in rows[0]}
    columns = (
        Column(name, justify='right' if right else 'left') for name, right in figures.items()
    )
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for row in rows:
        table.add_row(*map(Text, row.values()))
    Console(width=1000).print(table)
