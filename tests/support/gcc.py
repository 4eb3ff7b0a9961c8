"""A saved library, built by GCC with its sanitizers."""

import os
import shutil
import subprocess

import numpy as np
import pytest

STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Werror", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def tool(name):
    if shutil.which(name) is None:
        pytest.skip(f"needs {name}")
    return name


def run_with_gcc(program, folder, inputs, flags, under=()):
    """Exact-size heap buffers, so that the sanitizers see any stray access; the arena starts as garbage."""
    program.save(folder)
    sizes = [int(np.prod(info.shape)) * info.dtype.itemsize for info in (*program.inputs, *program.outputs)]
    (folder / "user.c").write_text(f"""
        #define _POSIX_C_SOURCE 200112L
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include "model.h"
        int main(void) {{
          size_t sizes[] = {{{", ".join(map(str, sizes))}}}, n;
          void *arena, *b[{len(sizes)}];
          if (posix_memalign(&arena, 64, MODEL_ARENA_BYTES)) return 1;
          memset(arena, 0xff, MODEL_ARENA_BYTES);
          for (n = 0; n < {len(sizes)}; n++) b[n] = malloc(sizes[n]);
          for (n = 0; n < {len(inputs)}; n++) if (!fread(b[n], sizes[n], 1, stdin)) return 1;
          model_init(NULL);
          if (model_run(NULL, arena, {", ".join(f"b[{n}]" for n in range(len(sizes)))}) != MODEL_OK) return 1;
          for (n = 0; n < {len(sizes)}; n++) fwrite(b[n], sizes[n], 1, stdout);
          return 0;
        }}""")
    built = subprocess.run(
        [tool("gcc"), *flags, "user.c", *map(str, folder.glob("model*.c")), "-lm"],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert built.returncode == 0, built.stderr[:3000]
    given = b"".join(x.tobytes() for x in inputs)
    ran = subprocess.run(
        [*under, folder / "a.out"],
        input=given,
        capture_output=True,
        env={**os.environ, "ASAN_OPTIONS": "detect_leaks=0"},
    )
    assert ran.returncode == 0, ran.stderr[:3000].decode()
    assert ran.stdout.startswith(given), "an input was changed"
    ends = np.cumsum(sizes)[len(inputs) - 1 :]
    return [
        np.frombuffer(ran.stdout[a:b], info.dtype).reshape(info.shape)
        for info, a, b in zip(program.outputs, ends, ends[1:])
    ]
