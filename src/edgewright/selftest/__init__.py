"""A program for a real board that checks each layer, and the log that it prints."""
