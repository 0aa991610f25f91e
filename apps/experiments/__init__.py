"""Runs made together by the runner, and the verdict of their gate."""
