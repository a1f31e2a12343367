"""Angles are in degrees."""

TURN = 360.0
