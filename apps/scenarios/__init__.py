"""Scenarios, their secrets and tool discovery."""
