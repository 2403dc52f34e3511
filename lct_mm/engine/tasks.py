"""What differs between the libraries' tasks, beyond what a config says."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from mmengine import Config

from ..errors import InputError


@dataclass(frozen=True)
class Task:
    #: The metric that ``test --out`` saves its predictions with.
    dump_metric: str
    #: Turns a prediction, the class names and a score threshold into JSON.
    describe: Callable[[Any, Sequence[str], float], dict[str, Any]]


def _detections(sample: Any, classes: Sequence[str], score_thr: float) -> dict[str, Any]:
    found = sample.pred_instances[sample.pred_instances.scores > score_thr]
    rows = zip(found.labels.tolist(), found.scores.tolist(), found.bboxes.tolist(), strict=True)
    return {
        'detections': [
            {
                'label': label,
                'class': classes[label],
                'score': round(score, 4),
                'box': [round(edge, 1) for edge in box],
            }
            for label, score, box in rows
        ]
    }


TASKS = {'mmdet': Task('DumpDetResults', _detections)}


def task_of(cfg: Config, feature: str) -> Task:
    scope = cfg.get('default_scope')
    if scope not in TASKS:
        raise InputError(
            f"{feature} serves {', '.join(TASKS)} configs, and this one's default_scope is "
            f"{scope!r}. Use that library's own tools."
        )
    return TASKS[scope]
