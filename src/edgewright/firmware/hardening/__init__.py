"""Changing a routine so that its time shows no secret."""
