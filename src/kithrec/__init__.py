"""Recommendations from what people liked, what items are made of, and whom people trust."""
