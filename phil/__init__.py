"""Phil definitions: one file a program, and the scopes that they share."""
