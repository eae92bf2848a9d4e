"""Jobs that span packages: what each command does."""
