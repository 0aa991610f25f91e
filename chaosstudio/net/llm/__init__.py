"""Asking a model to judge."""
