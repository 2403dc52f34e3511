"""Write a config that is any mmpretrain, mmdet or mmseg config with one of our backbones."""

from argparse import ArgumentParser, Namespace

from ..adapt.swap import adapt_config
from . import shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument('config', help=shared.CONFIG_HELP)
    shared.add_swap_arguments(parser, required=True)
    parser.add_argument('--pretrained', metavar='CHECKPOINT', help="the new backbone's weights")
    shared.add_output_arguments(parser, 'the config to write')


def run(args: Namespace) -> None:
    changes = adapt_config(
        args.config,
        args.backbone,
        args.out,
        pretrained=args.pretrained,
        keep_optimizer=args.keep_optimizer,
        overwrite=args.overwrite,
    )
    print(*changes, sep='\n')
    print(f'\nThe model builds and runs. Wrote {args.out}.')
