"""Checking lowered code for races: between cores or threads, and between those and units."""
