"""The one thing that the proxy and the studio share: plans go in, records come out."""
