"""The indexes and lookups that the four volume plugins share."""
