"""The output that several commands share."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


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
