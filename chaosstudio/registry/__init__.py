"""A scenario with its profiles, verifiers and gate, in a form that can be handed to others."""
