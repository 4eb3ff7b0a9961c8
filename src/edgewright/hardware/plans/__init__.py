"""What the RTL of a unit consists of, as expressions. The circuits and the area model both follow from it."""
