"""Devices, precision, several processes and CUDA graphs."""
