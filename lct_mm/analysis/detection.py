"""Where a detector goes wrong."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.defaults import DEFAULT_SCORE_THR
from ..inference.boxes import areas, overlaps
from ..inference.results import DetectionResult
from .base import (
    SIZE_LIMITS,
    SIZES,
    Analyzer,
    Example,
    Findings,
    Row,
    highest,
    mean_over_present,
    ratio,
    source_of,
)
from .bootstrap import Scorer
from .matching import FALSE, IOU_THRESHOLDS, ClassMatches, Matched, by_class, match
from .precision_recall import PrecisionRecall

FOUND = 'found'
ERRORS = MISSED, BACKGROUND, WRONG_CLASS, POOR_BOX, DUPLICATE = (
    *('missed', 'no object there', 'wrong class', 'poor box', 'duplicate'),
)
#: A box that overlaps an object less is not a try at it.
MIN_OVERLAP = 0.1


@dataclass(frozen=True)
class Event:
    """A detection, or an object that none has tried for."""

    kind: str
    #: The true and the predicted label, with None for the background.
    labels: tuple[int | None, int | None]
    #: Of the object, or of a detection that has none.
    box: np.ndarray
    detection: int | None = None


class DetectionAnalyzer(Analyzer):
    unit, perfect = 'objects', 1

    def __init__(self, dataset: Any, model: Any) -> None:
        super().__init__(dataset, model)
        # A test pipeline may resize its labels, or never load them.
        infos = map(dataset.get_data_info, range(len(dataset)))
        self.labels = {
            info.get('img_path'): [_boxes(info['instances'], crowd) for crowd in (False, True)]
            for info in infos
            if 'instances' in info and all('bbox' in each for each in info['instances'])
        }

    def observe(self, sample: Any) -> Matched | None:
        path, size = source_of(sample)
        if path not in self.labels or 'bboxes' not in sample.get('pred_instances', ()):
            return None
        (truth, crowds), arrays = self.labels[path], DetectionResult.predicted(sample)
        order = np.argsort(-arrays['scores'], kind='stable')
        found = {key: arrays[key][order] for key in ('boxes', 'scores', 'labels')}
        return Matched(path, size, truth, found, match(truth, crowds, found))

    def scorer(self, records: Sequence[Matched]) -> Scorer:
        classes = by_class(records, len(self.classes))
        columns = {'': slice(None), '_50': slice(0, 1), '_75': slice(5, 6)}

        def scores(counts: np.ndarray) -> dict[str, np.ndarray]:
            values = np.stack([each.average_precision(counts) for each in classes], axis=1)
            present = np.stack([counts @ each.objects > 0 for each in classes], axis=1)
            return {
                f'coco/bbox_mAP{name}': mean_over_present(values[..., part].mean(axis=2), present)
                for name, part in columns.items()
            }

        return scores

    def explain(self, records: Sequence[Matched]) -> Findings:
        classes = by_class(records, len(self.classes))
        threshold = _curve(classes).best_f1()
        score_thr = threshold['score'] if threshold else DEFAULT_SCORE_THR
        events = [_events(each, score_thr) for each in records]
        every = [event for image in events for event in image]
        totals = Counter(event.kind for event in every)
        faults = [Counter(each.kind for each in image if each.kind != FOUND) for image in events]
        worst = []
        for index in highest([each.total() for each in faults]):
            note = ', '.join(f'{kind}: {count}' for kind, count in faults[index].most_common())
            found = DetectionResult.above(records[index].found, score_thr)
            worst.append(_example(records[index], f'{note.capitalize()}.', found))
        return Findings(
            per_class=[
                _row(name, each, len(records), score_thr)
                for name, each in zip(self.classes, classes, strict=True)
            ],
            confusion=self._confusion(records, every),
            curves={
                n: _curve([each]).points() for n, each in enumerate(classes) if each.objects.any()
            },
            threshold=threshold,
            errors={kind: totals[kind] for kind in ERRORS},
            by_size=_by_size(records, every),
            worst=worst,
            suspects=_suspects(records, events),
        )

    def _confusion(self, records: Sequence[Matched], events: Sequence[Event]) -> Counter:
        background, cells = len(self.classes), Counter[tuple[int, int]]()
        unfound = Counter(label for each in records for label in each.truth['labels'].tolist())
        for truth, said in (each.labels for each in events):
            if said is not None:
                cells[background if truth is None else truth, said] += 1
                unfound[truth] -= 1
        return cells + Counter({(label, background): n for label, n in (+unfound).items()})


def _boxes(instances: Sequence[dict], crowd: bool) -> dict[str, Any]:
    chosen = [each for each in instances if bool(each.get('ignore_flag')) == crowd]
    boxes = np.array([each['bbox'] for each in chosen], float).reshape(-1, 4)
    return dict(boxes=boxes, labels=np.array([each['bbox_label'] for each in chosen], int))


def _curve(classes: Sequence[ClassMatches]) -> PrecisionRecall:
    scores = np.concatenate([each.scores for each in classes])
    matches = np.concatenate([each.matches[0] for each in classes])
    objects = sum(each.objects.sum() for each in classes)
    return PrecisionRecall.of(scores, matches >= 0, matches == FALSE, objects)


def _row(name: str, own: ClassMatches, images: int, score_thr: float) -> Row:
    (precisions,), objects = own.average_precision(np.ones((1, images))), int(own.objects.sum())
    matches = own.matches[0, own.scores > score_thr]
    right, wrong = (matches >= 0).sum(), (matches == FALSE).sum()
    return {
        'class': name,
        'objects': objects,
        'AP': float(precisions.mean()) if objects else None,
        'AP50': float(precisions[0]) if objects else None,
        'precision': ratio(right, right + wrong),
        'recall': ratio(right, objects),
    }


def _events(record: Matched, score_thr: float) -> list[Event]:
    found, boxes = DetectionResult.above(record.found, score_thr), record.truth['boxes']
    matches, truths = record.matches[0, : len(found['scores'])], record.truth['labels'].tolist()
    ious, events = overlaps(found['boxes'], boxes), []
    claimed = set(matches[matches >= 0].tolist())
    tried = set(claimed)
    for index, (target, label) in enumerate(zip(matches, found['labels'].tolist(), strict=True)):
        if target >= 0:
            events.append(Event(FOUND, (label, label), boxes[target], index))
        elif target == FALSE:
            kind, target = _fault(ious[index], record.truth['labels'] == label)
            confused = kind == WRONG_CLASS and target not in claimed
            claimed |= {target} if confused else set()
            tried.add(target)
            box = found['boxes'][index] if kind == BACKGROUND else boxes[target]
            events.append(Event(kind, (truths[target] if confused else None, label), box, index))
    missed = (index for index in range(len(boxes)) if index not in tried)
    return events + [Event(MISSED, (truths[index], None), boxes[index]) for index in missed]


def _fault(ious: np.ndarray, same_class: np.ndarray) -> tuple[str, int]:
    """A false detection's kind, and the object that it was after."""
    for kind, offered, least in (
        (DUPLICATE, ious * same_class, IOU_THRESHOLDS[0]),
        (WRONG_CLASS, ious * ~same_class, IOU_THRESHOLDS[0]),
        (POOR_BOX, ious * same_class, MIN_OVERLAP),
    ):
        if offered.max(initial=0) >= least:
            return kind, int(offered.argmax())
    return BACKGROUND, FALSE


def _by_size(records: Sequence[Matched], events: Sequence[Event]) -> list[Row]:
    objects = np.digitize(areas(np.concatenate([r.truth['boxes'] for r in records])), SIZE_LIMITS)
    sizes = np.digitize(areas(np.reshape([each.box for each in events], (-1, 4))), SIZE_LIMITS)
    counts = Counter(zip(sizes.tolist(), (each.kind for each in events), strict=True))
    return [
        dict(size=name, objects=total, recall=ratio(counts[size, FOUND], total))
        | {kind: counts[size, kind] for kind in ERRORS}
        for size, name in enumerate(SIZES)
        for total in [int((objects == size).sum())]
    ]


def _suspects(records: Sequence[Matched], events: Sequence[Sequence[Event]]) -> list[Example]:
    """False detections of which the model is as sure as it usually is of true ones."""

    def detections(image: int, *kinds: str) -> dict[str, Any]:
        chosen = [each.detection for each in events[image] if each.kind in kinds]
        return {key: values[chosen] for key, values in records[image].found.items()}

    images = range(len(records))
    right = np.concatenate([detections(image, FOUND)['scores'] for image in images])
    usual = float(np.median(right)) if len(right) else np.inf
    odd = [DetectionResult.above(detections(i, BACKGROUND, WRONG_CLASS), usual) for i in images]
    note = 'The boxes on the right have no label, or one of another class.'
    surest = highest([each['scores'].max(initial=0) for each in odd])
    return [_example(records[image], note, odd[image]) for image in surest]


def _example(record: Matched, note: str, found: dict[str, Any]) -> Example:
    truth = dict(record.truth, scores=np.full(len(record.truth['boxes']), np.nan))
    return Example(record, note, truth, found)
