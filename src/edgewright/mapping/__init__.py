"""Which instruction does each reduction, and how its operands are laid out for it."""
