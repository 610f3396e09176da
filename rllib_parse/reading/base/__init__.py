"""What all readers share: their protocol, their scoring and the viewer's states."""
