"""The same as ``lct-mm test``."""

import sys

from lct_mm.cli import main

if __name__ == '__main__':
    main(['test', *sys.argv[1:]])
