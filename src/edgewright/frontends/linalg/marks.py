"""The discardable attributes in which an export keeps what MLIR's own types and operations cannot say."""

# On the function's arguments and results.
NAME = "edgewright.name"
ELEMENT = "edgewright.element"  # with its signedness, as in u8; or bool, f16 or f64 for an integer of their bits
SCALES = "edgewright.scales"
ZERO_POINTS = "edgewright.zero_points"
SCALE_AXIS = "edgewright.scale_axis"
VARYING_AXIS = "edgewright.varying_axis"  # the next result is its length
NEXT_STATE = "edgewright.next_state"  # the number of the result that this argument takes in the next call
INITIAL = "edgewright.initial"

# On operations.
SOURCES = "edgewright.sources"
OPERATOR = "edgewright.operator"
ORDERED = "edgewright.ordered"  # a sum whose terms must be taken in turn
FAULT = "edgewright.fault"  # the message of a call to `abort`
