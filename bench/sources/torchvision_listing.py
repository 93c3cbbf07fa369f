"""Times torchvision's ImageFolder on a folder. For PINFEED_PEER of sources_bench."""

import sys
import time

from torchvision.datasets import ImageFolder


def main(root: str) -> None:
    for _ in range(3):
        start, cpu_start = time.perf_counter(), time.process_time()
        files = len(ImageFolder(root))
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        print(f"torchvision: {files} files in {seconds:.2f} s, {cpu_seconds:.2f} s of CPU")


if __name__ == "__main__":
    main(sys.argv[1])
