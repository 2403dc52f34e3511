"""Makes ImageNet weights from unlabelled photos and public models."""

import copy
import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import barrier, is_main_process

from ..checkpoints.io import read_checkpoint
from ..checkpoints.loading import load_model
from ..configuration.reading import WORK_DIRS
from ..devices import check_device
from ..engine.launch import check_launcher
from ..errors import InputError
from ..files import lock_work_dir
from ..pretrain.cache import OutputCache
from ..pretrain.distiller import Distiller
from ..pretrain.options import PretrainOptions
from ..pretrain.photos import PhotoCrops, find_photos
from ..pretrain.runner import DistillationRunner
from ..pretrain.statistics import refresh_statistics
from ..pretrain.student import build_student, read_student_config, save_student
from ..pretrain.teachers import NUM_CLASSES, load_donor, load_teacher, normalize
from ..pretrain.transplant import IMAGE_COUNTS, transplant

WEIGHTS_FILE = 'weights.safetensors'
#: The transplant's memory grows with its crops' area, and its fit gains nothing above this side.
MAX_TRANSPLANT_SIZE = 160
STATISTICS_CROPS, STATISTICS_BATCH = 256, 16


@dataclass(frozen=True)
class PretrainResult:
    weights: Path
    steps: int
    #: The losses, and the agreement with the teacher, on the photos that were held out.
    scores: dict[str, float]


def pretrain(
    arch: str | Path,
    *,
    work_dir: str | Path | None = None,
    resume: bool = False,
    launcher: str = 'none',
    device: str | None = None,
    **flags: Any,
) -> PretrainResult:
    """Transplant MobileNetV2 into an LcT classifier, then distil a teacher into it.

    ``arch`` is a size or a classifier's config. ``flags`` are fields of :class:`PretrainOptions`.
    """
    options = PretrainOptions(**flags)
    check_launcher(launcher)
    device = device and str(check_device(device))
    cfg = read_student_config(arch)
    folder = Path(work_dir or Path(WORK_DIRS, f'pretrain_{Path(arch).stem}'))
    if (weights := folder / WEIGHTS_FILE).exists() and not resume:
        raise InputError(
            f'{weights} exists. To go on from it, give it as --pretrained with another --work-dir.'
        )
    training, held_out = find_photos([Path(each).expanduser() for each in options.photos])
    cfg.model.backbone.update(frozen_stages=options.frozen_stages, init_cfg=None)
    torch.manual_seed(options.seed)
    student = build_student(cfg)
    if options.pretrained:
        load_model(student, read_checkpoint(options.pretrained), options.pretrained)
    donor, teacher = load_donor(options.donor), load_teacher(options.teacher)

    crops = PhotoCrops(training, options.image_size, options.seed)
    key = hashlib.sha256(f'{options.teacher} {crops.fingerprint()}'.encode()).hexdigest()[:16]
    cache = OutputCache(Path(options.cache_dir or folder, f'teacher_{key}.bin'), NUM_CLASSES)
    model = Distiller(student, donor, teacher, options.teacher_weight, cache)
    held_out_crops = PhotoCrops(held_out, options.image_size, seed=0, crops=1)
    runner = DistillationRunner(model, crops, held_out_crops, options, folder, launcher, device)
    with lock_work_dir(folder) if is_main_process() else nullcontext():
        if checkpoint := runner.checkpoint_hook.starting_point(resume, None):
            runner.resume_from(checkpoint)
        elif resume and weights.exists():
            load_model(student, read_checkpoint(weights), weights)
        elif not options.pretrained and is_main_process():
            size = min(options.image_size, MAX_TRANSPLANT_SIZE)
            _transplant(
                student, donor, PhotoCrops(training, size, options.seed), runner.logger.info
            )
        barrier()  # the Runner then copies the first process's weights to the others
        if options.distils:
            runner.train()
        if is_main_process():
            batches = _first(crops, STATISTICS_CROPS).split(STATISTICS_BATCH)
            refresh_statistics(
                student, (normalize(donor, each.to(runner.device)) for each in batches)
            )
            save_student(student, cfg, weights)
        return PretrainResult(weights, runner.iter, runner.val())


def _transplant(student: Any, donor: Any, crops: PhotoCrops, report: Callable[[str], None]) -> None:
    report('Transplanting MobileNetV2. This takes a few minutes.')
    on_cpu = copy.deepcopy(student).cpu()
    transplant(on_cpu, donor, normalize(donor, _first(crops, max(IMAGE_COUNTS))), report)
    student.load_state_dict(on_cpu.state_dict())


def _first(crops: PhotoCrops, count: int) -> torch.Tensor:
    """That many crops, or one of each photo if those are fewer."""
    return torch.stack([crops[i]['inputs'] for i in range(min(count, crops.photo_count))])
