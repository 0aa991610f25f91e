"""Results for a `terminal`, of a `search` and for `ci`, and the `files` that hold them."""
