"""Running the installation. As the last app, it may use all the others.

`tasks` lists every background job, and schedules the upkeep in `abandoned` and `deletion`. `sweeps`
says which sweeps have work. `probes` serves health and metrics. `offboarding` removes a member's
access, and `rotation` changes keys.
"""
