"""Serves `hone tune --ray`, whose end is tuner/fleet/ray_bridge.cpp."""

import json
import os
import sys
from typing import TextIO

from hone import _native, ray


def serve(results: TextIO) -> None:
    def answer(result: object) -> None:
        print(json.dumps(result), file=results, flush=True)

    _, address, cores, actors_per_node = json.loads(sys.stdin.readline())
    try:
        with ray._open_fleet(address, cores, actors_per_node) as fleet:
            answer(None)
            for line in sys.stdin:
                method, *arguments = json.loads(line)
                answer(getattr(fleet, method)(*arguments))
    except _native.Error as error:
        answer({"error": str(error)})


if __name__ == "__main__":
    # Ray prints to stdout, so the results get a descriptor of their own.
    results = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        serve(results)
    except ConnectionError:
        os._exit(0)  # hone has gone.
