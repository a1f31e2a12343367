"""Numbers, words for no reading, and times, as files and payloads spell them."""
