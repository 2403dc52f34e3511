"""Makes ImageNet weights from unlabelled photos and public models."""

import copy
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import is_main_process

from ..checkpoints.io import read_checkpoint
from ..checkpoints.loading import load_model
from ..common.devices import check_device
from ..common.errors import InputError
from ..common.files import lock_work_dir
from ..configuration.reading import WORK_DIRS
from ..engine.launch import check_launcher
from ..pretrain.distiller import Distiller, normalize
from ..pretrain.options import PretrainOptions
from ..pretrain.photos import PhotoCrops, find_photos
from ..pretrain.runner import DistillationRunner
from ..pretrain.statistics import refresh_statistics
from ..pretrain.student import build_student, read_student_config, save_student
from ..pretrain.teachers import Teachers
from ..pretrain.transplant import IMAGE_COUNTS, transplant

#: The transplant's memory grows with its crops' area, and its fit gains nothing above this side.
MAX_TRANSPLANT_SIZE = 160
STATISTICS_CROPS, STATISTICS_BATCH = 512, 32


@dataclass(frozen=True)
class PretrainResult:
    weights: list[Path]
    steps: int
    #: The losses, and the agreement with the teacher, on the photos that were held out.
    scores: dict[str, float]


def pretrain(
    archs: Sequence[str | Path],
    *,
    work_dir: str | Path | None = None,
    resume: bool = False,
    launcher: str = 'none',
    device: str | None = None,
    **flags: Any,
) -> PretrainResult:
    """Transplant MobileNetV2 into LcT classifiers, then distil the teachers into them.

    ``archs`` are sizes or classifiers' configs. ``flags`` are fields of :class:`PretrainOptions`.
    """
    options = PretrainOptions(**flags)
    check_launcher(launcher, device)
    device = device and str(check_device(device))
    configs = {Path(arch).stem: read_student_config(arch) for arch in archs}
    if len(configs) < len(archs):
        raise InputError('Two ARCHs have one name, and would share a file. Rename or drop one.')
    if len(options.pretrained) not in (0, len(archs)):
        raise InputError('Give --pretrained one checkpoint for each ARCH, in the same order.')
    folder = Path(work_dir or Path(WORK_DIRS, f'pretrain_{"_".join(configs)}'))
    files = [folder / f'{name if len(archs) > 1 else "weights"}.safetensors' for name in configs]
    if (finished := [file for file in files if file.exists()]) and not resume:
        raise InputError(
            f'{finished[0]} exists. To go on from it, give it as --pretrained with another '
            '--work-dir.'
        )
    training, held_out = find_photos([Path(each).expanduser() for each in options.photos])
    torch.manual_seed(options.seed)
    students = {name: build_student(cfg, options) for name, cfg in configs.items()}
    starts = files if finished == files else options.pretrained
    for student, source in zip(students.values(), starts, strict=False):
        load_model(student, read_checkpoint(source), source)
    teachers = Teachers(options)
    model = Distiller(students, teachers, options.compile)

    crops = PhotoCrops(training, options.image_size, options.seed)
    held_out_crops = PhotoCrops(held_out, options.image_size, seed=0, crops=1)
    runner = DistillationRunner(model, crops, held_out_crops, options, folder, launcher, device)
    with lock_work_dir(folder) if is_main_process() else nullcontext():
        if checkpoint := runner.checkpoint_hook.folder.starting_point(resume, None):
            runner.resume_from(checkpoint)
        elif not starts and is_main_process():
            small = PhotoCrops(training, min(options.image_size, MAX_TRANSPLANT_SIZE), options.seed)
            for name, student in students.items():
                runner.logger.info(f'Transplanting MobileNetV2 into {name}, in a few minutes.')
                _transplant(student, teachers.donor.model, small, runner.logger.info)
        runner.share_weights()
        if options.distils:
            runner.train()
        if is_main_process():
            batches = _first(crops, STATISTICS_CROPS).to(runner.device).split(STATISTICS_BATCH)
            for (name, student), file in zip(students.items(), files, strict=True):
                refresh_statistics(student, (normalize(student, each) for each in batches))
                save_student(student, configs[name], file)
        runner.share_weights()
        return PretrainResult(files, runner.iter, runner.val())


def _transplant(student: Any, donor: Any, crops: PhotoCrops, report: Callable[[str], None]) -> None:
    on_cpu, donor = (copy.deepcopy(each).cpu() for each in (student, donor))
    transplant(on_cpu, donor, normalize(on_cpu, _first(crops, max(IMAGE_COUNTS))), report)
    student.load_state_dict(on_cpu.state_dict())


def _first(crops: PhotoCrops, count: int) -> torch.Tensor:
    """That many crops, or one of each photo if those are fewer."""
    return torch.stack([crops[i] for i in range(min(count, crops.photo_count))])
