import sys

from rlwatch_tui.cli import main

sys.exit(main())
