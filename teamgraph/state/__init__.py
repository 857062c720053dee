"""Records, events and the pure folds over them."""
