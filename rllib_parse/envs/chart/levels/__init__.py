"""Generated grammars. A level is a number that gives a grammar and a stream of sentences."""
