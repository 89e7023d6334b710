"""What `opmatch record` runs inside the user's program. docs/recording.md is the guide."""
