"""Finding, reading, editing and saving configs."""
