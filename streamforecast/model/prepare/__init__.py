"""From the rows that users give to the clean history that experts see."""
