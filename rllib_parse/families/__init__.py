"""The built-in families. Each is a folder with a `register`, and none imports another."""

from rllib_parse.families import chart, dependency, latent, translation


def register_built_in() -> None:
    for family in (chart, dependency, latent, translation):  # The first is the default.
        family.register()
