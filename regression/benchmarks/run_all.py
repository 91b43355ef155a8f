"""Every benchmark, or the named ones, as Markdown: python run_all.py [--quick] [info_gain ...]

Peers that are not installed are left out. Real data need INFOPHASE_DATA.
"""

import platform
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    switches = [argument for argument in sys.argv[1:] if argument.startswith("-")]
    names = [argument for argument in sys.argv[1:] if argument not in switches]
    folder = Path(__file__).parent
    scripts = [folder / f"bench_{name}.py" for name in names] or sorted(folder.glob("bench_*.py"))
    print(f"Python {platform.python_version()} on {platform.platform()}", flush=True)
    statuses = [subprocess.call([sys.executable, script, *switches]) for script in scripts]
    sys.exit(any(statuses))
