"""The training engine on RLlib: algorithms, their runner and learner, workers, and starting Ray.

To follow a gradient step, read `ArrayAlgorithm.iterate` in array_algorithm.py, and then learner.py.
"""
