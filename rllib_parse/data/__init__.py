"""What any family can read: downloads, bracketed trees, tables of sentences and word vectors."""
