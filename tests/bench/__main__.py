"""Usage: ./dev bench [NAME]. Without a name it runs them all."""

import importlib
import pkgutil
import sys
from pathlib import Path

available = [
    module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"
]
wanted = sys.argv[1:] or available
if unknown := set(wanted) - set(available):
    sys.exit(
        f"./dev bench: there is no benchmark {', '.join(sorted(unknown))}. Choose from {', '.join(available)}"
    )
sys.exit(max(importlib.import_module(f"bench.{name}").main() for name in wanted))
