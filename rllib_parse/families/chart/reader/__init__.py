"""Reading word by word: effort, the table of `read`, and the viewer."""
