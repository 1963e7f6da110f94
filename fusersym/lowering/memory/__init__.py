"""The buffers of a kernel, and how wide each access to them is."""
