"""What a run's writes did in the world.

`results` finds the refusals hidden in successful replies. `writes` decides which calls are the same
write and counts their effects, and `duplicates` blames any surplus over the base run on an episode.
"""
