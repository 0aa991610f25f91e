"""The product's rules, as pure functions and values. Nothing here does I/O."""
