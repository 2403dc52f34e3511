"""A test's findings, as JSON and as one HTML page that needs no other file."""

import base64
import io
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from ..common.files import atomic_write
from ..inference.results import RESULT_TYPES
from ..tasks import DETECTION
from .base import Example, Findings, weakest
from .bootstrap import interval
from .hook import AnalysisHook

FORMAT_VERSION = 1
#: The page has room for the most confused classes and the weakest curves. The JSON has all.
MAX_MATRIX, MAX_CURVES = 24, 24
PICTURE_SIDE = 480


@dataclass(frozen=True)
class Report:
    page: Path
    #: The content of the JSON file beside it.
    figures: dict[str, Any]


def write_report(
    analysis: AnalysisHook, scores: Mapping[str, float], model: str, folder: Path
) -> Report:
    import jinja2

    analyzer = analysis.analyzer
    findings = analyzer.explain(analysis.records)
    names = analyzer.classes + ['background'] * (analysis.task is DETECTION)
    intervals = {
        name: [min(max(end, 0), analyzer.perfect) for end in interval(scores[name], moves)]
        for name, moves in analysis.deviations(scores).items()
    }
    cells = [[*pair, count] for pair, count in sorted(findings.confusion.items())]
    figures = dict(
        format_version=FORMAT_VERSION,
        model=model,
        task=analysis.task.name,
        images=len(analysis.records),
        scores={name: float(value) for name, value in scores.items() if value == value},
        intervals=intervals,
        per_class=findings.per_class,
        best_threshold=findings.threshold,
        errors=findings.errors,
        by_size=findings.by_size,
        confusion=dict(names=names, cells=cells),
        curves=[{'class': names[label], **curve} for label, curve in findings.curves.items()],
        worst=[dict(path=each.record.path, note=each.note) for each in findings.worst],
        suspects=[dict(path=each.record.path, note=each.note) for each in findings.suspects],
    )
    with atomic_write(folder / 'report.json') as partial:
        partial.write_text(json.dumps(figures))

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters['cell'] = format_cell
    page = pages.get_template('report.html').render(
        figures,
        unit=analyzer.unit,
        matrix=_matrix(findings.confusion, names),
        charts=_charts(findings, names),
        worst=[_illustrated(each, analysis) for each in findings.worst],
        suspects=[_illustrated(each, analysis) for each in findings.suspects],
    )
    with atomic_write(folder / 'report.html') as partial:
        partial.write_text(page, 'utf-8', errors='replace')
    return Report(folder / 'report.html', figures)


def format_cell(value: object) -> str:
    if isinstance(value, float):
        return f'{value:.3f}'
    return f'{value:,}' if isinstance(value, int) else 'n/a' if value is None else str(value)


def _matrix(confusion: Counter[tuple[int, int]], names: list[str]) -> dict[str, Any]:
    totals, mistakes = Counter[int](), Counter[int]()
    for (truth, found), count in confusion.items():
        totals[truth] += count
        mistakes.update(dict.fromkeys((truth, found), count * (truth != found)))
    shown = sorted(label for label, _ in mistakes.most_common(MAX_MATRIX))
    rows = [
        (
            names[a],
            [
                (names[b], confusion[a, b], confusion[a, b] / (totals[a] or 1), a == b)
                for b in shown
            ],
        )
        for a in shown
    ]
    return dict(rows=rows, whole=len(shown) == len(mistakes))


def _charts(findings: Findings, names: list[str]) -> list[tuple[str, str]]:
    """The weakest classes' names, each with its curve as the points of an SVG line."""
    charts = []
    for label in [each for each in weakest(findings.per_class) if each in findings.curves][
        :MAX_CURVES
    ]:
        recall, precision = (findings.curves[label][key] for key in ('recall', 'precision'))
        points = zip([0, *recall, *recall[-1:]], [*precision[:1], *precision, 0], strict=True)
        line = ' '.join(f'{100 * x:.1f},{100 - 100 * y:.1f}' for x, y in points)
        charts.append((names[label], line))
    return charts


def _illustrated(example: Example, analysis: AnalysisHook) -> dict[str, Any]:
    path, pictures = example.record.path, []
    if path:
        image = analysis.reader.view(path, example.record.size)[..., ::-1]
        classes = analysis.analyzer.classes
        for arrays in (example.truth, example.found):
            kind = RESULT_TYPES[analysis.task]
            result = kind(image=image, classes=classes, palette=analysis.palette, **arrays)
            pictures.append(_base64(result.plot(PICTURE_SIDE)))
    return dict(path=path or '', note=example.note, pictures=pictures)


def _base64(picture: Image.Image) -> str:
    picture.save(content := io.BytesIO(), 'JPEG', quality=88, subsampling=0)
    return base64.b64encode(content.getvalue()).decode()
