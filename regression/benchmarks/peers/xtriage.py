"""mmtbx's xtriage: anisotropy, tNCS, ice rings and twinning."""

import sys

from mmtbx.scaling import xtriage

xtriage.run(sys.argv[1:])
