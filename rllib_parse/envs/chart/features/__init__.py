"""Compiled code that turns observations into the inputs of the chart's encoders."""
