"""Analyses a detector's errors."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.defaults import DEFAULT_SCORE_THR
from ..inference.boxes import areas, box_iou
from ..inference.results import DetectionResult
from .base import (
    SIZE_LIMITS,
    SIZE_NAMES,
    Analyzer,
    Example,
    Findings,
    Row,
    mean_over_present,
    path_and_size,
    ratio,
    top_indices,
)
from .bootstrap import Scorer
from .matching import (
    FALSE_POSITIVE,
    IOU_THRESHOLDS,
    ClassMatches,
    DetectionRecord,
    group_by_class,
    match_detections,
)
from .precision_recall import PrecisionRecall

# The kinds of outcome. The report shows the errors under these names.
FOUND = 'found'
MISSED = 'missed'
BACKGROUND = 'no object there'
WRONG_CLASS = 'wrong class'
POOR_BOX = 'poor box'
DUPLICATE = 'duplicate'
ERROR_KINDS = (MISSED, BACKGROUND, WRONG_CLASS, POOR_BOX, DUPLICATE)

#: A false positive is a poor box, and not background, from this IoU with an object of its class.
MIN_POOR_BOX_IOU = 0.1


@dataclass(frozen=True)
class Outcome:
    """One detection, or one object that no detection was aimed at."""

    #: ``FOUND``, or one of ``ERROR_KINDS``.
    kind: str
    #: The true and the predicted label for the confusion matrix, with None for the background.
    labels: tuple[int | None, int | None]
    #: The object's box, or the detection's own box if there is no object.
    box: np.ndarray
    #: The detection's index in its image, or None for a missed object.
    detection: int | None = None


class DetectionAnalyzer(Analyzer):
    """Analyses a detector's boxes, matching them to the ground truth as COCO's evaluation does."""

    unit = 'objects'
    max_score = 1

    def __init__(self, dataset: Any, model: Any) -> None:
        super().__init__(dataset, model)
        #: Each image's objects and crowd regions, by its path. They come from the dataset itself,
        #: because a test pipeline may resize the ground truth, or never load it.
        self.ground_truth = {}
        for index in range(len(dataset)):
            info = dataset.get_data_info(index)
            if 'instances' in info and all('bbox' in instance for instance in info['instances']):
                objects = _boxes_and_labels(info['instances'], crowd=False)
                crowds = _boxes_and_labels(info['instances'], crowd=True)
                self.ground_truth[info.get('img_path')] = objects, crowds

    @property
    def confusion_names(self) -> list[str]:
        """The class names, followed by the background."""
        return [*self.classes, 'background']

    def observe(self, sample: Any) -> DetectionRecord | None:
        path, size = path_and_size(sample)
        if path not in self.ground_truth or 'bboxes' not in sample.get('pred_instances', ()):
            return None
        truth, crowds = self.ground_truth[path]
        arrays = DetectionResult.prediction_arrays(sample)
        order = np.argsort(-arrays['scores'], kind='stable')
        detections = {key: arrays[key][order] for key in ('boxes', 'scores', 'labels')}
        matches = match_detections(truth, crowds, detections)
        return DetectionRecord(path, size, truth, detections, matches)

    def scorer(self, records: Sequence[DetectionRecord]) -> Scorer:
        """Return a function that computes COCO's mAP, mAP50 and mAP75 on resampled images."""
        by_class = group_by_class(records, len(self.classes))
        # Each metric averages over this part of IOU_THRESHOLDS.
        thresholds_by_metric = {
            'coco/bbox_mAP': slice(None),
            'coco/bbox_mAP_50': slice(0, 1),
            'coco/bbox_mAP_75': slice(5, 6),
        }

        def scores(counts: np.ndarray) -> dict[str, np.ndarray]:
            ap = np.stack([matches.average_precision(counts) for matches in by_class], axis=1)
            present = np.stack([counts @ matches.object_counts > 0 for matches in by_class], axis=1)
            return {
                name: mean_over_present(ap[..., thresholds].mean(axis=2), present)
                for name, thresholds in thresholds_by_metric.items()
            }

        return scores

    def explain(self, records: Sequence[DetectionRecord]) -> Findings:
        """Return the findings. Errors are counted at the score threshold with the best F1."""
        by_class = group_by_class(records, len(self.classes))
        threshold = _precision_recall(by_class).best_f1()
        score_thr = threshold['score'] if threshold else DEFAULT_SCORE_THR
        by_image = [_image_outcomes(record, score_thr) for record in records]
        all_outcomes = [outcome for outcomes in by_image for outcome in outcomes]
        totals = Counter(outcome.kind for outcome in all_outcomes)
        return Findings(
            per_class=[
                _class_row(name, matches, len(records), score_thr)
                for name, matches in zip(self.classes, by_class, strict=True)
            ],
            confusion=self._confusion(records, all_outcomes),
            curves={
                label: _precision_recall([matches]).points()
                for label, matches in enumerate(by_class)
                if matches.object_counts.any()
            },
            threshold=threshold,
            errors={kind: totals[kind] for kind in ERROR_KINDS},
            by_size=_size_rows(records, all_outcomes),
            worst=_worst_images(records, by_image, score_thr),
            suspects=_suspect_images(records, by_image),
        )

    def _confusion(
        self, records: Sequence[DetectionRecord], outcomes: Sequence[Outcome]
    ) -> Counter[tuple[int, int]]:
        """Return counts by (true, predicted) label, with the background after the last class.

        An object that was neither found nor taken for another class counts as predicted background.
        """
        background = len(self.classes)
        cells: Counter[tuple[int, int]] = Counter()
        undetected = Counter(
            label for record in records for label in record.truth['labels'].tolist()
        )
        for outcome in outcomes:
            true_label, predicted_label = outcome.labels
            if predicted_label is None:
                continue
            if true_label is None:
                cells[background, predicted_label] += 1
            else:
                cells[true_label, predicted_label] += 1
                undetected[true_label] -= 1
        for label, count in undetected.items():
            if count > 0:
                cells[label, background] += count
        return cells


def _boxes_and_labels(instances: Sequence[dict], crowd: bool) -> dict[str, Any]:
    """Return the ``boxes`` and ``labels`` of an image's crowd regions, or else of its objects."""
    chosen = [instance for instance in instances if bool(instance.get('ignore_flag')) == crowd]
    return dict(
        boxes=np.array([instance['bbox'] for instance in chosen], float).reshape(-1, 4),
        labels=np.array([instance['bbox_label'] for instance in chosen], int),
    )


def _precision_recall(by_class: Sequence[ClassMatches]) -> PrecisionRecall:
    """Return one precision-recall curve for these classes together, at an IoU of 0.5."""
    scores = np.concatenate([one_class.scores for one_class in by_class])
    matches = np.concatenate([one_class.matches[0] for one_class in by_class])
    object_count = sum(one_class.object_counts.sum() for one_class in by_class)
    is_false = matches == FALSE_POSITIVE
    return PrecisionRecall.from_scores(scores, matches >= 0, is_false, object_count)


def _class_row(name: str, one_class: ClassMatches, image_count: int, score_thr: float) -> Row:
    """Return a class's table row: its AP, and its precision and recall above ``score_thr``."""
    (ap_by_iou,) = one_class.average_precision(np.ones((1, image_count)))
    object_count = int(one_class.object_counts.sum())
    matches = one_class.matches[0, one_class.scores > score_thr]
    true_positives = (matches >= 0).sum()
    false_positives = (matches == FALSE_POSITIVE).sum()
    return {
        'class': name,
        'objects': object_count,
        'AP': float(ap_by_iou.mean()) if object_count else None,
        'AP50': float(ap_by_iou[0]) if object_count else None,
        'precision': ratio(true_positives, true_positives + false_positives),
        'recall': ratio(true_positives, object_count),
    }


def _image_outcomes(record: DetectionRecord, score_thr: float) -> list[Outcome]:
    """Return an outcome for each detection above ``score_thr``, and for each missed object.

    Matches are those at an IoU of 0.5. A detection inside a crowd region has no outcome.
    """
    detections = DetectionResult.filter_by_score(record.detections, score_thr)
    true_boxes = record.truth['boxes']
    true_labels = record.truth['labels'].tolist()
    matches = record.matches[0, : len(detections['scores'])]
    ious = box_iou(detections['boxes'], true_boxes)
    # The confusion matrix counts each object once, even if several detections are aimed at it.
    counted = set(matches[matches >= 0].tolist())
    aimed_at = set(counted)
    outcomes = []
    labels = detections['labels'].tolist()
    for index, (target, label) in enumerate(zip(matches, labels, strict=True)):
        if target >= 0:
            outcomes.append(Outcome(FOUND, (label, label), true_boxes[target], index))
        elif target == FALSE_POSITIVE:
            kind, target = _classify_false_positive(ious[index], record.truth['labels'] == label)
            true_label = None
            if kind == WRONG_CLASS and target not in counted:
                true_label = true_labels[target]
                counted.add(target)
            aimed_at.add(target)
            box = detections['boxes'][index] if kind == BACKGROUND else true_boxes[target]
            outcomes.append(Outcome(kind, (true_label, label), box, index))
    for index, true_label in enumerate(true_labels):
        if index not in aimed_at:
            outcomes.append(Outcome(MISSED, (true_label, None), true_boxes[index]))
    return outcomes


def _classify_false_positive(ious: np.ndarray, same_class: np.ndarray) -> tuple[str, int]:
    """Return a false positive's kind of error, and the index of the object that it was aimed at.

    Both arguments have one value for each object in the image. Without such an object, the index
    is ``FALSE_POSITIVE``.
    """
    for kind, candidate_ious, min_iou in (
        (DUPLICATE, ious * same_class, IOU_THRESHOLDS[0]),
        (WRONG_CLASS, ious * ~same_class, IOU_THRESHOLDS[0]),
        (POOR_BOX, ious * same_class, MIN_POOR_BOX_IOU),
    ):
        if candidate_ious.max(initial=0) >= min_iou:
            return kind, int(candidate_ious.argmax())
    return BACKGROUND, FALSE_POSITIVE


def _size_rows(records: Sequence[DetectionRecord], outcomes: Sequence[Outcome]) -> list[Row]:
    """Return a row for small, medium and large objects: their number, recall and errors."""
    true_boxes = np.concatenate([record.truth['boxes'] for record in records])
    object_sizes = np.digitize(areas(true_boxes), SIZE_LIMITS)
    outcome_boxes = np.reshape([outcome.box for outcome in outcomes], (-1, 4))
    outcome_sizes = np.digitize(areas(outcome_boxes), SIZE_LIMITS).tolist()
    counts = Counter(zip(outcome_sizes, (outcome.kind for outcome in outcomes), strict=True))
    rows = []
    for size, name in enumerate(SIZE_NAMES):
        total = int((object_sizes == size).sum())
        errors = {kind: counts[size, kind] for kind in ERROR_KINDS}
        recall = ratio(counts[size, FOUND], total)
        rows.append(dict(size=name, objects=total, recall=recall, **errors))
    return rows


def _worst_images(
    records: Sequence[DetectionRecord], by_image: Sequence[Sequence[Outcome]], score_thr: float
) -> list[Example]:
    """Return the images with the most errors, each with its detections above ``score_thr``."""
    errors = [
        Counter(outcome.kind for outcome in outcomes if outcome.kind != FOUND)
        for outcomes in by_image
    ]
    examples = []
    for index in top_indices([counts.total() for counts in errors]):
        note = ', '.join(f'{kind}: {count}' for kind, count in errors[index].most_common())
        detections = DetectionResult.filter_by_score(records[index].detections, score_thr)
        examples.append(_example(records[index], f'{note.capitalize()}.', detections))
    return examples


def _suspect_images(
    records: Sequence[DetectionRecord], by_image: Sequence[Sequence[Outcome]]
) -> list[Example]:
    """Return the images that probably have a missing or wrong label.

    Such an image has a detection with no object, or with an object of another class, that scores
    above the median of the correct detections. Only those detections are shown.
    """

    def detections_of_kind(image: int, *kinds: str) -> dict[str, Any]:
        chosen = [outcome.detection for outcome in by_image[image] if outcome.kind in kinds]
        return {key: values[chosen] for key, values in records[image].detections.items()}

    images = range(len(records))
    true_scores = np.concatenate([detections_of_kind(image, FOUND)['scores'] for image in images])
    median = float(np.median(true_scores)) if len(true_scores) else np.inf
    confident = [
        DetectionResult.filter_by_score(detections_of_kind(image, BACKGROUND, WRONG_CLASS), median)
        for image in images
    ]
    note = 'The boxes on the right have no label, or one of another class.'
    suspects = top_indices([detections['scores'].max(initial=0) for detections in confident])
    return [_example(records[image], note, confident[image]) for image in suspects]


def _example(record: DetectionRecord, note: str, detections: dict[str, Any]) -> Example:
    """Return an image for the report, with its true boxes beside the given detections."""
    truth = dict(record.truth, scores=np.full(len(record.truth['boxes']), np.nan))
    return Example(record, note, truth, detections)
