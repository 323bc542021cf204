"""A model that learns while it is served: the journal, its replay, and swapping the model file."""
