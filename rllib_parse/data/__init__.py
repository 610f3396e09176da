"""Input data for any environment: corpus downloads, treebanks, users' sentences, tokens and word vectors."""
