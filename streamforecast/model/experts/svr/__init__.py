"""Window SVRs, on the channels or on their separated sources."""
