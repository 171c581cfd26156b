"""Exact tests on shapes, two at a time, and the outlines that shapes are made from."""
