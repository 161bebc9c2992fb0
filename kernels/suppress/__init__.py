"""Greedy NMS, and the spatial indexes."""
