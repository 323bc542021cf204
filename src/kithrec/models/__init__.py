"""One file a model. base.py is the contract and store.py the model file."""
