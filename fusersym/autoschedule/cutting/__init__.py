"""Cutting a fusion into the parts that each become one kernel."""
