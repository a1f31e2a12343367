"""What a stream knows of its inputs' future, and the totals that people plan with."""
