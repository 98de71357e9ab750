"""Time skgd beside its peers: python benchmarks/run.py [GROUP ...]."""

import argparse

import frames
import growth
import harness
import in_memory
import large_data
import links
import penalties
import start_up
import streams
from inputs import Inputs

if __name__ == "__main__":
    modules = (in_memory, penalties, frames, links, streams, large_data, growth, start_up)
    groups = {group.__name__: group for module in modules for group in module.GROUPS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of: {', '.join(groups)}")
    parser.add_argument("--seed", type=int, default=0, help="for the synthetic inputs")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies their row counts")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(groups):
        parser.error(f"no such group: {', '.join(unknown)}")

    inputs = Inputs(options.seed, options.scale)
    print(harness.HEADER)
    for name in options.groups or groups:
        for entry in groups[name](inputs):
            print(entry, flush=True)
