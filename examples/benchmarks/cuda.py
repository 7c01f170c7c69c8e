"""Run the CUDA tests and then the CUDA table, within ten minutes, from the repository's root.

Other options, such as --data, go to ``python -m examples.benchmarks``. A table that runs out of
time keeps its finished results, and a second run resumes.
"""

import argparse
import subprocess
import sys

import torch

from examples.benchmarks.devices import NAMES

TEST_SECONDS, TABLE_SECONDS = 180, 400


def run_module(seconds: int, *arguments: str) -> bool:
    """Run ``python -m`` with a time limit, and return whether it succeeded."""
    try:
        return not subprocess.run([sys.executable, "-m", *arguments], timeout=seconds).returncode
    except subprocess.TimeoutExpired:
        print(f"{arguments[0]} was stopped after {seconds} s.", file=sys.stderr)
        return False


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m examples.benchmarks.cuda", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("--data", required=True, help="holds Wafer, TwoPatterns and ETTh1")
    parser.add_argument("--device", choices=NAMES, default="cuda", help="cpu tries the script out")
    args, others = parser.parse_known_args()
    if args.device == "cuda":
        if not torch.cuda.is_available():
            parser.error("torch finds no CUDA. Pass --device cpu to try the script without it")
        print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    tests = run_module(TEST_SECONDS, "pytest", "-q", "-m", "cuda")
    table = "examples.benchmarks", NAMES[args.device], "--data", args.data, *others
    return int(not (run_module(TABLE_SECONDS, *table) and tests))


if __name__ == "__main__":
    sys.exit(main())
