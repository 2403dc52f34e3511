"""The ``lct-mm`` command. This package only parses and prints, with one module per subcommand.

A subcommand imports its API only when it runs, so that help and flag errors need no PyTorch.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from ..common.errors import InputError
from ..common.library_warnings import LIBRARY_CHATTER
from ..common.out_of_memory import diagnose
from ..common.process import avoid_full_collections, limit_spinning
from . import (
    adapt,
    benchmark,
    compare,
    demo,
    export,
    groups,
    new,
    predict,
    prepare,
    pretrain,
    test,
    train,
)

COMMANDS = {
    command.__name__.rpartition('.')[2]: command
    for command in (
        demo,
        train,
        test,
        predict,
        prepare,
        new,
        adapt,
        groups,
        benchmark,
        export,
        compare,
        pretrain,
    )
}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the subcommand that ``argv`` names, and print a user's mistake as one line."""
    limit_spinning()
    parser = _Parser(
        prog='lct-mm', description='Train, test and deploy LcT and focus-group models.'
    )
    parser.add_argument('--version', action='version', version=f'lct_mm {__version__}')
    commands = parser.add_subparsers(dest='command', required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(
            commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        )
    words = list(sys.argv[1:] if argv is None else argv)
    # Without a command, `parse_args` prints the help, the version or an error, and exits.
    name = words[0] if words and words[0] in COMMANDS else parser.parse_args(words).command
    # Flags may come between positional arguments. argparse allows that only without subparsers, so
    # the subcommand's parser is called directly.
    args = commands.choices[name].parse_intermixed_args(words[1:])
    warnings.filterwarnings('ignore', LIBRARY_CHATTER)
    avoid_full_collections()
    try:
        COMMANDS[name].run(args)
    except KeyboardInterrupt:
        print('Interrupted.', file=sys.stderr)
        sys.exit(130)
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        sys.exit(141)
    except Exception as error:
        message = _explain(error)
        if message is None or os.environ.get('LCT_DEBUG'):
            raise
        print(f'error: {message}', file=sys.stderr)
        sys.exit(1)


class _Parser(argparse.ArgumentParser):
    """An argument parser that reports an error in one line, without the usage text."""

    def error(self, message: str) -> None:  # type: ignore[override]
        self.exit(2, f'error: {message}. See {self.prog} --help.\n')


def _explain(error: Exception) -> str | None:
    """Return a one-line message for an error that the user can fix, or None for a possible bug."""
    if message := diagnose(error):
        return message
    if isinstance(error, InputError):
        # From a data worker, the message comes at the end of that process's traceback.
        return str(error).rpartition(f'{InputError.__name__}: ')[2].strip()
    if isinstance(error, OSError) and error.strerror:
        where = f'{error.filename}: ' if error.filename else ''
        return f'{where}{error.strerror}. Check the path, its permissions and the free space.'
    if 'more than 1 value per channel' in str(error):
        return (
            'BatchNorm cannot train on a batch of one image whose map has shrunk to 1×1. '
            'Use a batch_size of 2 or more, with train_dataloader.drop_last=True.'
        )
    return None
