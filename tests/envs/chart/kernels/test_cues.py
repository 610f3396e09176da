import numpy as np

from rllib_parse.envs.chart.kernels import anchoring, cues
from rllib_parse.envs.chart.kernels.views import host_views
from tests.envs.chart.grammars import started, take

GRAMMAR = """
S -> NP VP
NP -> D N | NP RC
RC -> V PP
VP -> V | V NP | V NP PP
PP -> P NP
D -> 'the'
N -> 'dog'
V -> 'saw'
P -> 'in'
"""


def cues_by_action(env):
    grammar, batch = env.task.grammar, host_views(env.packed.observe(np.arange(1)))
    rows, index = cues.candidate_cues(grammar.tables, cues.corner_tables(grammar), batch)
    names = [str(action.edge or "scan") for action in env.licensed_actions().values()]
    return {
        name: dict(zip(cues.CUES, rows[row].tolist(), strict=True))
        for name, row in zip(names, index, strict=True)
    }


def test_cues_follow_the_chart_and_the_words_read():
    env, _ = started(GRAMMAR, "the dog saw the dog")
    take(env, "scan", "[0:1] D -> the *", "[0:1] NP -> D * N", "scan")
    noun_cues = cues_by_action(env)["[1:2] N -> dog *"]
    assert (noun_cues["wanted"], noun_cues["next"], noun_cues["passed"], noun_cues["covered"]) == (
        anchoring.DIRECTLY,
        cues.UNREAD,
        0,
        0,
    )

    take(
        env, "[1:2] N -> dog *", "[0:2] NP -> D N *", "[0:2] S -> NP * VP", "scan", "[2:3] V -> saw *", "scan"
    )
    action_cues = cues_by_action(env)
    assert [action_cues["[2:3] VP -> V * NP"][name] for name in ("wanted", "next", "second", "left")] == [
        anchoring.DIRECTLY,
        cues.YES,
        cues.NOT_ASKED,
        1,
    ]
    assert action_cues["[2:3] VP -> V * NP PP"]["second"] == cues.UNREAD
    assert [action_cues["[2:3] RC -> V * PP"][name] for name in ("wanted", "next")] == [
        anchoring.UNWANTED,
        cues.NO,
    ]
    assert action_cues["[2:3] VP -> V *"]["next"] == cues.NO  # Nothing ever follows a VP.
    assert action_cues["[0:2] NP -> NP * RC"]["wanted"] == anchoring.AS_CORNER
    assert action_cues["scan"]["known"] == 0
