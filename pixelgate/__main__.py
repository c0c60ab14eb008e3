import sys

from pixelgate.cli import main

sys.exit(main())
