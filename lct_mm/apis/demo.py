"""The demo: the paper's whole chain of trainings, run on generated images of shapes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from ..configuration.options import TrainOptions
from ..datasets.prepare_voc_aug import VOCAugPreparation
from ..datasets.synthetic import layouts
from ..engine.launch import training_runner
from ..inference.predictor import Predictor
from .load import load
from .train import configure_run, run_training

#: The rows of images in a stage's picture.
ROWS = 2
#: The columns of images in a stage's picture.
COLUMNS = 4
#: The side of each of those images, in pixels.
TILE_SIDE = 256
#: The shipped weights that the first stage starts from.
INITIAL_WEIGHTS = 'lct_tiny'


@dataclass(frozen=True)
class Stage:
    """One training run of the demo."""

    name: str
    config: str
    #: The dataset's folder, inside the generated data.
    data: str
    #: The earlier stage, or the shipped model, whose weights this stage starts from.
    after: str = INITIAL_WEIGHTS
    #: Overrides of the config.
    options: Mapping[str, Any] = field(default_factory=dict)


STAGES = (
    Stage('classifier', 'lct_tiny_shapes', 'folders'),
    Stage('detector', 'ssdlite_lct_tiny_shapes', 'coco', after='classifier'),
    Stage('segmenter_coco', 'deeplabv3_lct_tiny_shapes_coco', 'coco', after='classifier'),
    Stage('segmenter_voc', 'deeplabv3_lct_tiny_shapes_vocaug', 'vocaug', after='segmenter_coco'),
)


@dataclass(frozen=True)
class Outcome:
    """The result of one stage."""

    stage: Stage
    #: The scores on the validation images.
    scores: dict[str, float]
    #: A picture of the predictions on some of those images.
    picture: Path


def run_demo(
    work_dir: Path,
    stages: Sequence[Stage] = STAGES,
    train: int = 640,
    val: int = 100,
    device: str | None = None,
    precision: str | None = None,
) -> Iterator[Outcome]:
    """Generate the datasets, then train or resume each stage and yield its outcome.

    ``train`` and ``val`` are the numbers of training and validation images in each dataset.
    """
    data = work_dir / 'shapes'
    layouts.write_class_folders(data / 'folders', train, val)
    layouts.write_coco(data / 'coco', train, val)
    layouts.write_voc_and_sbd(data, train, val)
    list(VOCAugPreparation(data, data, data / 'vocaug').run())

    weights: dict[str, str] = {INITIAL_WEIGHTS: INITIAL_WEIGHTS}
    for stage in stages:
        options = TrainOptions(
            data_root=data / stage.data,
            cfg_options=stage.options,
            precision=precision,
            pretrained=weights.get(stage.after),
        )
        cfg, _ = configure_run(stage.config, options, work_dir / stage.name, 'auto')
        runner = training_runner(cfg, 'auto', device=device)
        run_training(runner)
        weights[stage.name] = str(runner.last_checkpoint)
        held_out = runner.val_dataloader.dataset
        indices = range(0, len(held_out), max(1, len(held_out) // (ROWS * COLUMNS)))
        images = [Path(held_out.get_data_info(i)['img_path']) for i in indices][: ROWS * COLUMNS]
        picture = work_dir / f'{stage.name}.png'
        predictor = load(weights[stage.name], device, score_thr=0.5)
        _contact_sheet(predictor, images).save(picture)
        yield Outcome(stage, runner.scores('val'), picture)


def _contact_sheet(predictor: Predictor, images: Sequence[Path]) -> Image.Image:
    """Return a grid of the images, with the predictions drawn on them."""
    sheet = Image.new('RGB', (COLUMNS * TILE_SIDE, ROWS * TILE_SIDE))
    for index, result in enumerate(predictor(images)):
        row, column = divmod(index, COLUMNS)
        sheet.paste(
            result.plot().resize((TILE_SIDE, TILE_SIDE)), (column * TILE_SIDE, row * TILE_SIDE)
        )
    return sheet
