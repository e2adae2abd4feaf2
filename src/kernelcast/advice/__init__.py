"""What to change in a kernel, and what each change would save."""
