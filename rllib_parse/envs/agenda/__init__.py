"""A generative left-corner parser, whose agent chooses the analysis to expand next."""
