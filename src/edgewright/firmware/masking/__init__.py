"""Boolean masking, and the test of whether power shows a secret."""
