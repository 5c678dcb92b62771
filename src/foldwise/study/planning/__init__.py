"""What a study can afford: its protocol, its grids and its time budget."""
