"""A plan as Amaranth logic. Importing any of these needs the hardware extra."""
