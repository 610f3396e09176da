"""The chart's encoders and models."""
