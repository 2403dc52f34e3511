"""Run a checkpoint on images, and write pictures and JSON."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.progress import track

from ..engine.config import load_config
from ..engine.outputs import DEFAULT_SCORE_THR
from ..engine.predict import MASKS, PICTURES, RESULTS, Predictor, find_images
from ..errors import InputError
from . import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_config_arguments(parser)
    parser.add_argument('checkpoint', help='a file or URL')
    parser.add_argument('images', nargs='+', type=Path, help='files, or folders to search')
    parser.add_argument('--out-dir', type=Path, default='predictions', help='default: predictions')
    parser.add_argument(
        '--score-thr',
        type=float,
        default=DEFAULT_SCORE_THR,
        help='keep detections that score above this (default: %(default)s)',
    )
    parser.add_argument('--device', help='such as cpu or cuda:1 (default: a GPU if there is one)')
    parser.add_argument('--overwrite', action='store_true', help='replace earlier predictions')


def run(args: Namespace) -> None:
    if not 0 <= args.score_thr <= 1:
        raise InputError(f'--score-thr must be between 0 and 1, not {args.score_thr}.')
    results, *folders = (args.out_dir / name for name in (RESULTS, PICTURES, MASKS))
    if not args.overwrite and (taken := next(filter(Path.exists, (results, *folders)), None)):
        raise InputError(f'{taken} exists. Choose another --out-dir, or pass --overwrite.')
    images = find_images(args.images, args.out_dir)
    cfg = load_config(args.config, args.cfg_options)
    predictor = Predictor(cfg, args.checkpoint, args.device, args.score_thr)

    records = list(track(predictor.run(images, args.out_dir), 'Predicting', total=len(images)))
    errors = [record['error'] for record in records if 'error' in record]
    print(f'Wrote {results} and {len(records) - len(errors)} pictures, in {folders[0]}.')
    if errors:
        raise InputError(f'{len(errors)} unreadable, all named in {results}. {errors[0]}')
