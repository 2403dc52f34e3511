"""Draw each layer's focus groups over the image grid, with their coverage."""

from argparse import ArgumentParser, Namespace

from . import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_arguments(parser)
    arguments.add_options_argument(parser)
    parser.add_argument(
        '--size',
        type=arguments.image_size,
        help="the input, as 512 or 800x1344 (default: each layer's own grid)",
    )
    arguments.add_output_arguments(parser, 'the picture', default='groups.png')


def run(args: Namespace) -> None:
    from ..apis.groups import draw_groups

    maps = draw_groups(**vars(args))
    print(f'{"layer":<18}{"tokens":>10}{"groups":>8}{"coverage":>10}')
    for each in maps:
        grid = '×'.join(map(str, each.owners.shape))
        print(f'{each.layer:<18}{grid:>10}{each.groups:>8}{each.coverage:>10.1%}')
    print(f'Wrote {args.out}.')
