"""Shows the progress of long-running work on the console."""

import sys
import time
from collections.abc import Iterable
from contextlib import nullcontext

from rich.progress import Progress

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
