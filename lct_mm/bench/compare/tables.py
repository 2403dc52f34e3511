"""A comparison's table, as Markdown, CSV, LaTeX and JSON. Users' names stay text in each."""

import csv
import json
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...common.files import atomic_write
from ...configuration.pretrained import starting_weights
from ...tasks import get_task
from .ranking import Entry, Ranking

FORMAT_VERSION = 1
#: For each main metric: its heading, the factor that makes it a percentage, and the metrics that
#: are shown beside it, by their keys in a record.
METRICS = {
    'accuracy/top1': ('top-1', 1, {}),
    'coco/bbox_mAP': ('mAP', 100, {'AP50': 'coco/bbox_mAP_50', 'AP75': 'coco/bbox_mAP_75'}),
    'mIoU': ('mIoU', 1, {}),
}

LATEX_ESCAPES = {
    **{character: f'\\{character}' for character in '&%$#_{}'},
    **{'\\': r'\textbackslash{}', '~': r'\textasciitilde{}', '^': r'\textasciicircum{}'},
    **{'<': r'\textless{}', '>': r'\textgreater{}', '|': r'\textbar{}', '[': '{[}', '*': '{*}'},
    **{'±': r'$\pm$', '×': r'$\times$'},
}


def record(entry: Entry) -> dict[str, Any]:
    """Return one model's figures, with the scores on their metrics' own scales."""
    cfg, cost = entry.training.cfg, entry.cost
    figures = dict(
        model=entry.training.name,
        start=Path(starting_weights(cfg) or 'scratch').name,
        mean=entry.mean,
        std=_std(entry.scores),
        lowest=min(entry.scores),
        highest=max(entry.scores),
    )
    for name, metric in METRICS[get_task(cfg).metric][2].items():
        scores = [result.scores[metric] for result in entry.results if metric in result.scores]
        figures |= {name: statistics.mean(scores) if scores else None, f'{name}_std': _std(scores)}
    quartiles = cost.quartiles if cost else (None, None)
    return figures | dict(
        seeds=len(entry.scores),
        papers_score=entry.papers_score,
        input_size='{1}×{0}'.format(*cost.size) if cost else None,
        lr=(cfg.optim_wrapper.get('optimizer') or {}).get('lr'),
        steps=entry.results[0].steps,
        **{name: getattr(cost, name, None) for name in ('parameters', 'macs', 'milliseconds')},
        milliseconds_low=quartiles[0],
        milliseconds_high=quartiles[1],
    )


def _std(scores: list[float]) -> float | None:
    return statistics.stdev(scores) if len(scores) > 1 else None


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
    """Return the table as text, with the scores in percent. A column that is empty is left out."""
    heading, factor, others = METRICS[ranking.metric]

    def scores(pattern: str, *values: float | None) -> str:
        known = [f'{factor * value:.1f}' for value in values if value is not None]
        return pattern.join(known)

    rows = []
    for figures in _ranked_records(ranking):
        row = {'model': figures['model'], 'start': figures['start']}
        row[heading] = scores(' ± ', figures['mean'], figures['std'])
        row |= {name: scores(' ± ', figures[name], figures[f'{name}_std']) for name in others}
        row['behind by (95%)'] = scores(' to ', figures['behind_low'], figures['behind_high'])
        row["the paper's, on its data"] = scores('', figures['papers_score'])
        row['input'] = figures['input_size'] or ''
        row['learning rate'] = f'{figures["lr"]:.3g}' if figures['lr'] else ''
        row |= {'steps': f'{figures["steps"]:,}', 'seeds': str(figures['seeds'])}
        row |= dict.fromkeys(('M params', 'GMACs', 'ms'), '')
        if figures['milliseconds'] is not None:
            row['M params'] = f'{figures["parameters"] / 1e6:.2f}'
            row['GMACs'] = f'{figures["macs"] / 1e9:.2f}'
            times = '{milliseconds:.1f} ({milliseconds_low:.1f} to {milliseconds_high:.1f})'
            row['ms'] = times.format(**figures)
        rows.append(row)
    filled = [name for name in rows[0] if any(row[name] for row in rows)]
    return [{name: row[name] for name in filled} for row in rows]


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

    with atomic_write(folder / 'comparison.tex') as partial:
        partial.write_text('\n'.join(_latex(ranking, timing) for ranking in rankings), 'utf-8')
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
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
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


def _latex(ranking: Ranking, notes: str) -> str:
    rows = cells(ranking)
    head, *body = (
        ' & '.join(map(_for_latex, line)) + r' \\' for line in (rows[0], *map(dict.values, rows))
    )
    lines = [
        r'% Needs \usepackage{booktabs,graphicx}',
        r'\begin{table*}',
        rf'\caption{{{_for_latex(f"{ranking.title}. {notes} {ranking.verdict}")}}}',
        r'\resizebox{\linewidth}{!}{%',
        rf'\begin{{tabular}}{{ll{"r" * (len(rows[0]) - 2)}}}',
        *(r'\toprule', head, r'\midrule', *body, r'\bottomrule'),
        r'\end{tabular}}',
        r'\end{table*}',
    ]
    return '\n'.join(lines) + '\n'


def _for_latex(text: str) -> str:
    return ' '.join(text.split()).translate(str.maketrans(LATEX_ESCAPES))


def _escaped(text: str) -> str:
    """An underscore inside a word means nothing in Markdown."""
    return re.sub(r'[\\`*\[\]<>|&~$#]|\b_|_\b', r'\\\g<0>', ' '.join(text.split()))


def _inert(value: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r'\s*[=+@-]', value) else value
