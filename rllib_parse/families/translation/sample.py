"""A tiny German and English corpus, made from a few patterns. Some of its clauses end in their verb."""

import random

SUBJECTS = {
    "ein mann": ("a man", "der"),
    "eine frau": ("a woman", "die"),
    "ein kind": ("a child", "das"),
    "ein alter lehrer": ("an old teacher", "der"),
    "eine junge ärztin": ("a young doctor", "die"),
}
DEEDS = {  # By object, the verbs that it takes.
    ("einen ball", "a ball"): [("wirft", "throws"), ("fängt", "catches")],
    ("ein buch", "a book"): [("liest", "reads")],
    ("einen roten hut", "a red hat"): [("trägt", "wears")],
    ("einen apfel", "an apple"): [("isst", "eats"), ("kauft", "buys")],
    ("ein lied", "a song"): [("singt", "sings")],
}
PLACES = {"im park": "in the park", "am strand": "on the beach", "zu hause": "at home", "": ""}
SIZE = 360


def sample_lines() -> list[tuple[str, str]]:
    stream, lines = random.Random(0), dict[str, str]()

    def deed() -> tuple[str, str, str]:
        """The German verb, the rest of the German, and the English."""
        (thing, english_thing), verbs = stream.choice(list(DEEDS.items()))
        (verb, english_verb), place = stream.choice(verbs), stream.choice(list(PLACES))
        return verb, f"{thing} {place}", f"{english_verb} {english_thing} {PLACES[place]}"

    while len(lines) < SIZE:
        subject, (english_subject, pronoun) = stream.choice(list(SUBJECTS.items()))
        (verb, rest, english), (late_verb, early, relative) = deed(), deed()
        if stream.random() < 0.5:
            subject += f" , {pronoun} {early} {late_verb} ,"
            english_subject += f" who {relative}"
        lines[f"{subject} {verb} {rest} ."] = f"{english_subject} {english} ."
    return list(lines.items())
