"""`fit`: a description's costs from measurements of the real chip."""
