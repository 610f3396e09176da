"""What the agent decides over: a translator, and guessers of the next word and of the verb."""
