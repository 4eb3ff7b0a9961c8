"""Rebuilds the model that `firmware offload` ships. It needs Debian's csmith and libcsmith-dev."""

import shutil
import sys

import corpus
from learning import regressor

from edgewright.firmware.offloading.predicting import SHIPPED

if __name__ == "__main__":
    if not shutil.which("csmith"):
        sys.exit("Csmith is missing: apt-get install csmith libcsmith-dev")
    seen, _ = corpus.split(list(corpus.random_programs(corpus.PROGRAMS)))
    SHIPPED.write_bytes(regressor([*seen, *corpus.kernels()], corpus.CORE).to_bytes())
    print(f"Wrote {SHIPPED}")
