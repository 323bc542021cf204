import sys

from kithrec.cli import main

sys.exit(main())
