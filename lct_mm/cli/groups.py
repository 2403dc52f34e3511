"""Draw each layer's focus groups over the image grid, with their coverage."""

from argparse import ArgumentParser, Namespace

from . import arguments


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model_arguments(parser)
    arguments.add_options_argument(parser)
    parser.add_argument(
        '--size',
        type=arguments.image_size,
        help="the input size, such as 512 or 800x1344 (default: each layer's own grid)",
    )
    arguments.add_output_arguments(parser, 'the picture', default='groups.png')


def run(args: Namespace) -> None:
    """Draw a model's focus groups into a picture, and print each layer's coverage."""
    from ..apis.groups import draw_groups

    maps = draw_groups(**vars(args))
    print(f'{"layer":<18}{"tokens":>10}{"groups":>8}{"coverage":>10}')
    for group_map in maps:
        grid = '×'.join(map(str, group_map.owners.shape))
        count, coverage = group_map.group_count, group_map.coverage
        print(f'{group_map.layer:<18}{grid:>10}{count:>8}{coverage:>10.1%}')
    print(f'Wrote {args.out}.')
