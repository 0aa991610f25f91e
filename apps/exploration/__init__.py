"""Searches for the faults that break an agent, as the studio stores them.

An `Exploration` holds a search's plan and findings, and its `LogLine`s are enough to resume it.
A client runs the search and saves it through `api`, or else `apps.execution` does.
"""
