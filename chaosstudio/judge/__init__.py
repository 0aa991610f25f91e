"""Deciding a class for each episode, within what its evidence allows."""
