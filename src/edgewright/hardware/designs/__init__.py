"""Descriptions among whose parameters `hardware` chooses. Each stands alone, as it becomes the user's chip.py."""
