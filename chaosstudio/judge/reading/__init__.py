"""Reading an English answer for whether it admits a failure or claims success."""
