"""The ``torch.compile`` backend. Only ``listing`` and ``summary`` can be imported without torch.

FX graph -decompose-> core ATen -tidy, group-> patterns -translate-> Fusion -> kernels
"""
