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

#: The seconds between two updates of a progress bar on a terminal.
BAR_INTERVAL = 0.1
#: The seconds between two progress lines in a log file or a pipe.
LINE_INTERVAL = 30


def progress_bar(items: Iterable, title: str, total: int) -> Iterable:
    """Yield the items, and show their progress.

    A terminal gets a bar. Otherwise a plain line goes to standard error every ``LINE_INTERVAL``.
    """
    # Automatic refreshing uses a thread, which would disturb timings.
    bar = Progress(transient=True, auto_refresh=False)
    task = bar.add_task(title, total=total or None)
    last_update = time.monotonic()
    on_terminal = bar.console.is_terminal
    interval = BAR_INTERVAL if on_terminal else LINE_INTERVAL
    with bar if on_terminal else nullcontext():
        for done, item in enumerate(items, 1):
            yield item
            bar.advance(task)
            if time.monotonic() - last_update < interval:
                continue
            last_update = time.monotonic()
            if on_terminal:
                bar.refresh()
            else:
                print(f'{title}: {done:,} of {total:,}', file=sys.stderr, flush=True)


def print_scores(
    title: str, scores: Mapping[str, Any], intervals: Mapping[str, Sequence[float]] | None = None
) -> None:
    """Print the numeric scores under a title, each with its 95% interval if one is given.

    In a distributed run, only the main process prints.
    """
    from mmengine.dist import is_main_process

    if not is_main_process():
        return
    numbers = {name: value for name, value in scores.items() if isinstance(value, Real)}
    if numbers:
        print(f'\n{title}')
    width = max([24, *map(len, numbers)]) + 2
    for name, value in numbers.items():
        # COCO scores -1 where the data has no object of that size.
        text = 'n/a' if value == -1 else f'{value:.3f}'
        if interval := (intervals or {}).get(name):
            text = '{:<8} (95% interval {:.3f} to {:.3f})'.format(text, *interval)
        print(f'  {name:<{width}}{text}')


def print_table(rows: Sequence[Mapping[str, str]]) -> None:
    """Print rows with the same keys as a table, which is never cut to the terminal's width.

    Columns of numbers are aligned to the right.
    """
    columns = []
    for name in rows[0]:
        is_numeric = any(row[name][:1].isdigit() for row in rows)
        columns.append(Column(name, justify='right' if is_numeric else 'left'))
    table = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for row in rows:
        table.add_row(*map(Text, row.values()))
    Console(width=1000).print(table)
