"""Running kernels: reading arrays of any library, binding their sizes, and launching."""

from fusersym.runtime import pickling  # Importing it teaches pickle about fusions.
