"""The output that several commands share."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Column, Table
from rich.text import Text


def progress_bar(items: Iterable, title: str, total: int) -> Iterable:
    # Refreshed by a thread, it would disturb timings.
    return track(items, title, total=total, transient=True, auto_refresh=False)


def print_scores(title: str, scores: Mapping[str, Any]) -> None:
    from mmengine.dist import is_main_process

    if not is_main_process():
        return
    numbers = {name: value for name, value in scores.items() if isinstance(value, Real)}
    if numbers:
        print(f'\n{title}')
    for name, value in numbers.items():
        # COCO scores -1 where the data has no object of that size.
        print(f'  {name:<26}{"n/a" if value == -1 else f"{value:.3f}"}')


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
