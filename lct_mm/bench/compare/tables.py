"""Writes a comparison as Markdown, CSV, LaTeX and JSON. Users' names are escaped in each format."""

import csv
import json
import re
import statistics
from collections.abc import Iterable, Sequence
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
    '\\': r'\textbackslash{}',
    '~': r'\textasciitilde{}',
    '^': r'\textasciicircum{}',
    '<': r'\textless{}',
    '>': r'\textgreater{}',
    '|': r'\textbar{}',
    '[': '{[}',
    '*': '{*}',
    '±': r'$\pm$',
    '×': r'$\times$',
}


def entry_record(entry: Entry) -> dict[str, Any]:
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
    _, _, extra_metrics = METRICS[get_task(cfg).metric]
    for name, metric in extra_metrics.items():
        scores = [result.scores[metric] for result in entry.results if metric in result.scores]
        figures[name] = statistics.mean(scores) if scores else None
        figures[f'{name}_std'] = _std(scores)
    quartiles = cost.quartiles if cost else (None, None)
    return figures | dict(
        seeds=len(entry.scores),
        papers_score=entry.papers_score,
        input_size=f'{cost.size[1]}×{cost.size[0]}' if cost else None,
        lr=(cfg.optim_wrapper.get('optimizer') or {}).get('lr'),
        steps=entry.results[0].steps,
        parameters=cost.parameters if cost else None,
        macs=cost.macs if cost else None,
        milliseconds=cost.milliseconds if cost else None,
        milliseconds_low=quartiles[0],
        milliseconds_high=quartiles[1],
    )


def _std(scores: list[float]) -> float | None:
    """Return the sample standard deviation, or None for fewer than two scores."""
    return statistics.stdev(scores) if len(scores) > 1 else None


def _gap_to_best(entry: Entry, ranking: Ranking) -> tuple[float, float] | None:
    """Return the 95% interval of the best entry's lead over this entry, or None for the best."""
    return None if entry is ranking.entries[0] else ranking.entries[0].lead(entry)


def _ranked_records(ranking: Ranking) -> list[dict[str, Any]]:
    """Return each entry's record, with the interval by which it is behind the best entry."""
    records = []
    for entry in ranking.entries:
        low, high = _gap_to_best(entry, ranking) or (None, None)
        records.append(dict(entry_record(entry), behind_low=low, behind_high=high))
    return records


def cells(ranking: Ranking) -> list[dict[str, str]]:
    """Return the table as text, with the scores in percent. A column that is empty is left out."""
    heading, factor, extra_metrics = METRICS[ranking.metric]

    def scores(separator: str, *values: float | None) -> str:
        """Format the values that are not None as percentages, and join them."""
        known = [f'{factor * value:.1f}' for value in values if value is not None]
        return separator.join(known)

    rows = []
    for figures in _ranked_records(ranking):
        row = {'model': figures['model'], 'start': figures['start']}
        row[heading] = scores(' ± ', figures['mean'], figures['std'])
        row |= {
            name: scores(' ± ', figures[name], figures[f'{name}_std']) for name in extra_metrics
        }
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
    """Return the models' names in the folder's ``comparison.json``, if it has that file."""
    path = folder / 'comparison.json'
    earlier = json.loads(path.read_text())['tables'] if path.exists() else []
    return {row['model'] for table in earlier for row in table['rows']}


def write_tables(
    rankings: Sequence[Ranking], timing: str, failed: Sequence[str], folder: Path
) -> None:
    """Write ``comparison.md``, ``.tex``, ``.csv`` and ``.json`` into ``folder``.

    ``timing`` is a note on how the figures were measured. ``failed`` has a line for each failed
    run.
    """
    pages = [_markdown(ranking) for ranking in rankings]
    notes = [_escape_markdown(line) for line in (timing, *failed)]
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
        writer.writerows(
            {key: _escape_formula(value) for key, value in row.items()} for row in rows
        )

    tables = [
        dict(protocol=ranking.title, verdict=ranking.verdict, rows=_records_with_runs(ranking))
        for ranking in rankings
    ]
    with atomic_write(folder / 'comparison.json') as partial:
        content = dict(format_version=FORMAT_VERSION, timing=timing, tables=tables, failed=failed)
        partial.write_text(json.dumps(content, indent=1))


def _records_with_runs(ranking: Ranking) -> list[dict[str, Any]]:
    """Return the ranked records, each with the checkpoint and all scores of every seed."""
    rows = _ranked_records(ranking)
    for row, entry in zip(rows, ranking.entries, strict=True):
        row['runs'] = [
            dict(seed=result.seed, checkpoint=result.checkpoint, scores=result.scores)
            for result in entry.results
        ]
    return rows


def _markdown(ranking: Ranking) -> str:
    """Return a ranking as a Markdown section: its title, table and verdict."""
    rows = cells(ranking)
    headings = list(rows[0])
    lines = [headings, ['---'] * len(headings)]
    for row in rows:
        lines.append([_escape_markdown(cell) for cell in row.values()])
    table = '\n'.join(f'| {" | ".join(line)} |' for line in lines)
    return f'## {_escape_markdown(ranking.title)}\n\n{table}\n\n{_escape_markdown(ranking.verdict)}'


def _latex(ranking: Ranking, notes: str) -> str:
    """Return a ranking as a LaTeX table, with its title, ``notes`` and verdict as the caption."""
    rows = cells(ranking)
    headings = list(rows[0])
    caption = _escape_latex(f'{ranking.title}. {notes} {ranking.verdict}')
    alignment = 'll' + 'r' * (len(headings) - 2)
    lines = [
        r'% Needs \usepackage{booktabs,graphicx}',
        r'\begin{table*}',
        rf'\caption{{{caption}}}',
        r'\resizebox{\linewidth}{!}{%',
        rf'\begin{{tabular}}{{{alignment}}}',
        r'\toprule',
        _latex_row(headings),
        r'\midrule',
        *[_latex_row(row.values()) for row in rows],
        r'\bottomrule',
        r'\end{tabular}}',
        r'\end{table*}',
    ]
    return '\n'.join(lines) + '\n'


def _latex_row(texts: Iterable[str]) -> str:
    return ' & '.join(map(_escape_latex, texts)) + r' \\'


def _escape_latex(text: str) -> str:
    """Return the text on one line, with LaTeX's special characters escaped."""
    return ' '.join(text.split()).translate(str.maketrans(LATEX_ESCAPES))


def _escape_markdown(text: str) -> str:
    """Return the text on one line, with Markdown's special characters escaped.

    An underscore inside a word has no meaning in Markdown, so it is left as it is.
    """
    return re.sub(r'[\\`*\[\]<>|&~$#]|\b_|_\b', r'\\\g<0>', ' '.join(text.split()))


def _escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r'\s*[=+@-]', value) else value
