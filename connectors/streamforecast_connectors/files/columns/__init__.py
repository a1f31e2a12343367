"""What each column becomes, and the readings that come of the rows."""
