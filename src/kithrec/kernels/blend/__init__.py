"""The default ranker's pass over one person: peers, then candidates, then signals, then a score."""
