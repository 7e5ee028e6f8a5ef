"""What people read: the offline HTML report, and a task's preview."""
