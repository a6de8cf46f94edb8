"""Serves the made-up shop in out/showroom. Usage: python -m examples.showroom [FLAGS]

The first run makes the shop. The flags are those of `nextrank serve`.
"""

import os
import signal
import sys
from pathlib import Path

from examples.showroom.processes import NEXTRANK, CommandError
from examples.showroom.shop import Shop

# By default these signals skip clean-up, and would leave a command running.
for stop in (signal.SIGTERM, signal.SIGHUP):
    if signal.getsignal(stop) == signal.SIG_DFL:  # nohup has it ignored
        signal.signal(stop, lambda number, _: sys.exit(128 + number))

shop = Shop(Path("out/showroom"))
try:
    shop.prepare()
except CommandError as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    sys.exit(128 + signal.SIGINT)
print(
    "Starting the made-up shop, with the playground at / and the console at /console. "
    f"To start afresh, delete {shop.folder}.",
    flush=True,
)
os.execv(sys.executable, [*NEXTRANK, "serve", *map(str, shop.flags), *sys.argv[1:]])
