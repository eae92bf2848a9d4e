"""`jax.jit` for the library's own outermost functions. It changes no global setting."""

from functools import partial

import jax

# On CPU, jaxlib 0.10's fusion emitters take three times as long to compile these programs, and its YNNPACK fusion
# gives wrong sums for some broadcast products. Release 0.12 has dropped the first option.
_OPTIONS = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_prefer_vector_width": 512,
}

# JAX takes compiler options only at the top level, so nothing that users may call under their own `jit` has this.
outer_jit = partial(jax.jit, compiler_options=_OPTIONS if jax.__version_info__ < (0, 11) else None)
