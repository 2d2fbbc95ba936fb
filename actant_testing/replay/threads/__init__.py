"""What the gate knows about the histories of Actant's own threads."""
