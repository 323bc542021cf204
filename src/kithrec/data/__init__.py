"""Tables, ids, features and the Dataset that joins them."""
