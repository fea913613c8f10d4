"""`./dev demo`: a job trains, loses part of itself, and finishes."""
