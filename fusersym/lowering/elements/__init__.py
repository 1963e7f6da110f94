"""The statements that compute one element of a tensor."""
