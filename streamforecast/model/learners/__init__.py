"""Learning algorithms that several experts share."""
