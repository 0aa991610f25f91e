"""A sample shop, and three agents that refund an order in it."""
