"""Write a config that is any mmpretrain, mmdet or mmseg config with one of our backbones."""

from argparse import ArgumentParser, Namespace

from . import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('config', help=arguments.CONFIG_HELP)
    arguments.add_swap_arguments(parser, required=True)
    arguments.add_weights_arguments(parser)
    arguments.add_output_arguments(parser, 'the config to write')


def run(args: Namespace) -> None:
    from ..adapt.backbone.swap import adapt_config

    print(*adapt_config(**vars(args)), sep='\n')
    print(f'\nThe model builds and runs. Wrote {args.out}.')
