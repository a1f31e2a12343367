"""What a channel should read, given the inputs or the other channels."""
