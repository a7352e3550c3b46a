"""Measure a slow peer: `python -m bench.peers [--data DIR] [--again] PEER [SET ...]`."""

import argparse
import os
from pathlib import Path

from bench import ONE_THREAD, MissingDataError


def main() -> None:
    os.environ.update(ONE_THREAD)  # before NumPy is imported
    from bench.peers import results

    parser = argparse.ArgumentParser(prog="python -m bench.peers")
    parser.add_argument("--data", type=Path, help="the folder that bench/RESULTS.md describes")
    parser.add_argument("--again", action="store_true", help="replace the results that are kept")
    parser.add_argument("peer", choices=results.PEERS)
    parser.add_argument("names", nargs="*", metavar="SET", help="default: all of the peer's")
    options = parser.parse_args()
    known = results.PEERS[options.peer].sets
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no set named {', '.join(unknown)}; choose from {', '.join(known)}")

    find = results.measure if options.again else results.get
    for name in options.names or known:
        try:
            result = find(options.data, options.peer, name)
            print(f"{name}: error {result.error:g} in {result.cpu_seconds:g} s", flush=True)
        except MissingDataError as error:
            print(f"{name}: skipped, since it {error}", flush=True)


if __name__ == "__main__":
    main()
