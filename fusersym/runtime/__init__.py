"""Running kernels: reading arrays of any library, binding their sizes, and launching."""

from fusersym.runtime import pickling  # noqa: F401  (importing it teaches pickle about fusions)
