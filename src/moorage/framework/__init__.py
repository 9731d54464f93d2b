"""What a plugin is, how profiles are configured and assembled, and how one profile's filters and scorers are run."""
