"""A comparison's table, as Markdown, CSV and JSON. Users' names stay text in each."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...configuration.pretrained import starting_weights
from ...files import atomic_write
from .ranking import Entry, Ranking

FORMAT_VERSION = 1
#: Each cost's heading, unit and decimals.
COSTS = {
    'parameters': ('M params', 1e6, 2),
    'macs': ('GMACs', 1e9, 2),
    'milliseconds': ('ms', 1, 1),
}


def record(entry: Entry) -> dict[str, Any]:
    return dict(
        model=entry.training.name,
        start=Path(starting_weights(entry.training.cfg) or 'scratch').name,
        mean=entry.mean,
        lowest=min(entry.scores),
        highest=max(entry.scores),
        seeds=len(entry.scores),
        papers_score=entry.papers_score,
        steps=entry.results[0].steps,
        **{name: getattr(entry.cost, name, None) for name in COSTS},
    )


def _behind(entry: Entry, ranking: Ranking) -> tuple[float, float] | None:
    return None if entry is ranking.entries[0] else ranking.entries[0].lead(entry)


def _ranked_records(ranking: Ranking) -> list[dict[str, Any]]:
    """With the ends of the paired interval by which each is behind the best."""
    return [
        dict(record(entry), behind_low=low, behind_high=high)
        for entry in ranking.entries
        for low, high in [_behind(entry, ranking) or (None, None)]
    ]


def cells(ranking: Ranking) -> list[dict[str, str]]:
    shown = '{:.3f}'.format if 'mAP' in ranking.metric else '{:.1f}'.format
    papers = any(entry.papers_score for entry in ranking.entries)
    rows = []
    for each in _ranked_records(ranking):
        spread = f'{shown(each["lowest"])} to {shown(each["highest"])}' if each['seeds'] > 1 else ''
        row = {'model': each['model'], 'start': each['start']}
        row |= {'measured': shown(each['mean']), 'range': spread}
        if len(ranking.entries) > 1:
            ends = each['behind_low'], each['behind_high']
            row['behind by (95%)'] = '' if None in ends else ' to '.join(map(shown, ends))
        if papers:
            row["the paper's, on its data"] = shown(s) if (s := each['papers_score']) else ''
        row |= {'seeds': str(each['seeds']), 'steps': f'{each["steps"]:,}'}
        for name, (heading, unit, decimals) in COSTS.items():
            row[heading] = '' if each[name] is None else f'{each[name] / unit:.{decimals}f}'
        rows.append(row)
    return rows


def listed_models(folder: Path) -> set[str]:
    """Those of the tables that were written there before."""
    path = folder / 'comparison.json'
    earlier = json.loads(path.read_text())['tables'] if path.exists() else []
    return {row['model'] for table in earlier for row in table['rows']}


def write_tables(
    rankings: Sequence[Ranking], timing: str, failed: Sequence[str], folder: Path
) -> None:
    pages = [_markdown(ranking) for ranking in rankings]
    notes = [_escaped(line) for line in (timing, *failed)]
    with atomic_write(folder / 'comparison.md') as partial:
        partial.write_text('\n\n'.join([*pages, *notes]) + '\n', 'utf-8')

    rows = [
        dict(table=number, protocol=ranking.title, **row)
        for number, ranking in enumerate(rankings, 1)
        for row in _ranked_records(ranking)
    ]
    path = folder / 'comparison.csv'
    with (
        atomic_write(path) as partial,
        partial.open('w', encoding='utf-8-sig', newline='') as file,
    ):
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)

    tables = [
        dict(protocol=each.title, verdict=each.verdict, rows=_with_runs(each)) for each in rankings
    ]
    with atomic_write(folder / 'comparison.json') as partial:
        content = dict(format_version=FORMAT_VERSION, timing=timing, tables=tables, failed=failed)
        partial.write_text(json.dumps(content, indent=1))


def _with_runs(ranking: Ranking) -> list[dict[str, Any]]:
    rows = _ranked_records(ranking)
    for row, entry in zip(rows, ranking.entries, strict=True):
        runs = entry.results
        row['runs'] = [dict(seed=r.seed, checkpoint=r.checkpoint, scores=r.scores) for r in runs]
    return rows


def _markdown(ranking: Ranking) -> str:
    rows = cells(ranking)
    lines = [list(rows[0]), ['---'] * len(rows[0]), *(map(_escaped, row.values()) for row in rows)]
    table = '\n'.join(f'| {" | ".join(line)} |' for line in lines)
    return f'## {_escaped(ranking.title)}\n\n{table}\n\n{_escaped(ranking.verdict)}'


def _escaped(text: str) -> str:
    """An underscore inside a word means nothing in Markdown."""
    return re.sub(r'[\\`*\[\]<>|&~$#]|\b_|_\b', r'\\\g<0>', ' '.join(text.split()))


def _inert(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r'\s*[=+@-]', value) else value
