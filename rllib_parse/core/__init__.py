"""What all families of environments share: protocols, options, packed batches and the Gymnasium classes.

Start with protocol.py, which defines an environment, and family.py, which bundles one with its task, options
and models. base_env.py and padding.py hold the code that the environments have in common. Nothing in this
package imports torch or Ray.
"""
