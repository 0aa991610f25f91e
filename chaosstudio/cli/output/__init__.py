"""Results for a `terminal`, as `junit` and as `markdown`, and the `files` that hold them."""
