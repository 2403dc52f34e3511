"""Draw each layer's focus groups over the image grid, with their coverage."""

from argparse import ArgumentParser, Namespace

from ..engine.config import load_config
from ..engine.group_maps import draw_group_maps, group_maps
from ..files import check_new
from . import shared


def add_arguments(parser: ArgumentParser) -> None:
    shared.add_config_arguments(parser)
    parser.add_argument('checkpoint', help='a file or URL')
    parser.add_argument(
        '--size',
        type=shared.image_size,
        help="the input, as 512 or 800x1344 (default: each layer's own grid)",
    )
    shared.add_output_arguments(parser, 'the picture', default='groups.png')


def run(args: Namespace) -> None:
    out = check_new(args.out, ('.png', '.pdf', '.svg'), args.overwrite)
    maps = group_maps(load_config(args.config, args.cfg_options), args.checkpoint, args.size)
    draw_group_maps(maps, out)
    print(f'{"layer":<18}{"tokens":>10}{"groups":>8}{"coverage":>10}')
    for each in maps:
        grid = '×'.join(map(str, each.owners.shape))
        print(f'{each.layer:<18}{grid:>10}{each.groups:>8}{each.coverage:>10.1%}')
    print(f'Wrote {out}.')
