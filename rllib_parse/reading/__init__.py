"""What psycholinguists use: readers, the table of `read`, the viewer and the studies."""
