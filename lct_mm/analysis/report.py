"""Writes a test's findings as JSON and as one self-contained HTML page."""

import base64
import io
import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from ..common.files import atomic_write
from ..inference.results import RESULT_TYPES
from .base import Example, Findings, labels_weakest_first
from .bootstrap import interval
from .hook import AnalysisHook

FORMAT_VERSION = 1
#: The page's confusion matrix shows this many of the most confused classes. The JSON has all.
MAX_MATRIX_CLASSES = 24
#: The page shows the curves of this many of the weakest classes. The JSON has all.
MAX_CURVES = 24
#: The limit of the longer side of an example's pictures.
PICTURE_SIDE = 480


@dataclass(frozen=True)
class Report:
    #: The path of ``report.html``.
    page: Path
    #: The content of the JSON file beside it.
    figures: dict[str, Any]


def write_report(
    analysis: AnalysisHook, scores: Mapping[str, float], model: str, folder: Path
) -> Report:
    """Write ``report.json`` and ``report.html`` into ``folder``.

    Args:
        analysis: The hook that has recorded the test.
        scores: The test's scores, by metric.
        model: The model's name, for the title.
        folder: The folder to write into.
    """
    import jinja2

    analyzer = analysis.analyzer
    findings = analyzer.explain(analysis.records)
    names = analyzer.confusion_names
    intervals = {
        name: [min(max(end, 0), analyzer.max_score) for end in interval(scores[name], deviations)]
        for name, deviations in analysis.deviations(scores).items()
    }
    cells = [[*pair, count] for pair, count in sorted(findings.confusion.items())]
    figures = dict(
        format_version=FORMAT_VERSION,
        model=model,
        task=analysis.task.name,
        images=len(analysis.records),
        scores={name: float(value) for name, value in scores.items() if not math.isnan(value)},
        intervals=intervals,
        per_class=findings.per_class,
        best_threshold=findings.threshold,
        errors=findings.errors,
        by_size=findings.by_size,
        confusion=dict(names=names, cells=cells),
        curves=[{'class': names[label], **curve} for label, curve in findings.curves.items()],
        worst=[dict(path=example.record.path, note=example.note) for example in findings.worst],
        suspects=[
            dict(path=example.record.path, note=example.note) for example in findings.suspects
        ],
    )
    with atomic_write(folder / 'report.json') as partial:
        partial.write_text(json.dumps(figures))

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    templates.filters['cell'] = format_cell
    page = templates.get_template('report.html').render(
        figures,
        unit=analyzer.unit,
        matrix=_confusion_table(findings.confusion, names),
        charts=_curve_charts(findings, names),
        worst=[_example_with_pictures(example, analysis) for example in findings.worst],
        suspects=[_example_with_pictures(example, analysis) for example in findings.suspects],
    )
    with atomic_write(folder / 'report.html') as partial:
        partial.write_text(page, 'utf-8', errors='replace')
    return Report(folder / 'report.html', figures)


def format_cell(value: object) -> str:
    """Return a table cell's text: 3 decimals for a float, commas for an int, n/a for None."""
    if value is None:
        return 'n/a'
    if isinstance(value, float):
        return f'{value:.3f}'
    if isinstance(value, int):
        return f'{value:,}'
    return str(value)


def _confusion_table(confusion: Counter[tuple[int, int]], names: list[str]) -> dict[str, Any]:
    """Return the page's confusion matrix, limited to the classes with the most mistakes.

    Returns:
        ``rows``, each a true class's name and its cells; and ``is_complete``, which is False if
        classes were left out. A cell is the predicted class's name, the count, its share of the
        true class, and whether it lies on the diagonal.
    """
    totals: Counter[int] = Counter()
    mistakes: Counter[int] = Counter()
    for (truth, predicted), count in confusion.items():
        totals[truth] += count
        # Adding 0 still lists a class that has no mistakes.
        wrong_count = 0 if truth == predicted else count
        mistakes[truth] += wrong_count
        mistakes[predicted] += wrong_count
    shown = sorted(label for label, _ in mistakes.most_common(MAX_MATRIX_CLASSES))
    rows = []
    for truth in shown:
        cells = []
        for predicted in shown:
            count = confusion[truth, predicted]
            share = count / (totals[truth] or 1)
            cells.append((names[predicted], count, share, truth == predicted))
        rows.append((names[truth], cells))
    return dict(rows=rows, is_complete=len(shown) == len(mistakes))


def _curve_charts(findings: Findings, names: list[str]) -> list[tuple[str, str]]:
    """Return the weakest classes' names, each with its precision-recall curve as SVG points."""
    weakest_first = labels_weakest_first(findings.per_class)
    labels = [label for label in weakest_first if label in findings.curves]
    charts = []
    for label in labels[:MAX_CURVES]:
        recall = findings.curves[label]['recall']
        precision = findings.curves[label]['precision']
        # The line starts at a recall of 0, and drops to a precision of 0 at its end.
        points = zip([0, *recall, *recall[-1:]], [*precision[:1], *precision, 0], strict=True)
        line = ' '.join(f'{100 * x:.1f},{100 - 100 * y:.1f}' for x, y in points)
        charts.append((names[label], line))
    return charts


def _example_with_pictures(example: Example, analysis: AnalysisHook) -> dict[str, Any]:
    """Return an example's path, its note, and base64 JPEGs of its ground truth and prediction.

    An image that has no file gets no pictures.
    """
    path = example.record.path
    pictures = []
    if path:
        image = analysis.reader.view(path, example.record.size)[..., ::-1]
        classes = analysis.analyzer.classes
        result_type = RESULT_TYPES[analysis.task]
        for arrays in (example.truth, example.prediction):
            result = result_type(image=image, classes=classes, palette=analysis.palette, **arrays)
            pictures.append(_to_base64_jpeg(result.plot(PICTURE_SIDE)))
    return dict(path=path or '', note=example.note, pictures=pictures)


def _to_base64_jpeg(picture: Image.Image) -> str:
    buffer = io.BytesIO()
    picture.save(buffer, 'JPEG', quality=88, subsampling=0)
    return base64.b64encode(buffer.getvalue()).decode()
