"""Classic nvFuser's pointwise scheduler."""
