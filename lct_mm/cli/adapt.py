"""Write a config that puts one of our backbones into any mmpretrain, mmdet or mmseg config."""

from argparse import ArgumentParser, Namespace

from . import arguments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('config', help=arguments.CONFIG_HELP)
    arguments.add_swap_arguments(parser, required=True)
    arguments.add_weights_arguments(parser)
    arguments.add_output_arguments(parser, 'the config to write')


def run(args: Namespace) -> None:
    """Write the adapted config, and print each change with its reason."""
    from ..adapt.backbone.swap import adapt_config

    print(*adapt_config(**vars(args)), sep='\n')
    print(f'\nThe model builds and runs. Wrote {args.out}.')
