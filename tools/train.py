"""The same as ``lct-mm train``."""

import sys

from lct_mm.cli import main

if __name__ == '__main__':
    main(['train', *sys.argv[1:]])
