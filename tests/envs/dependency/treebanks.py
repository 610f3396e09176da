"""Small dependency treebanks."""

from rllib_parse.envs.dependency.conllu import DependencyTree
from rllib_parse.envs.dependency.corpus import DependencyExample
from rllib_parse.envs.dependency.task import DependencyTask
from rllib_parse.envs.dependency.vocabulary import Vocabulary

# A multiword token, an empty node, a word with a space and one that starts a comment. The second is
# non-projective.
CONLLU = """\
# sent_id = 1
# text = She can't # New York
1 She she PRON PRP Case=Nom 2 nsubj 2:nsubj _
2-3 can't _ _ _ _ _ _ _ _
2 ca can AUX MD _ 0 root 0:root _
3 n't not PART RB _ 2 advmod 2:advmod _
3.1 go go VERB VB _ _ _ 2:conj CopyOf=2
4 # # SYM NN _ 5 dep 5:dep _
5 New+York New+York PROPN NNP _ 2 obl 2:obl SpaceAfter=No

# sent_id = 2
1 news news NOUN NN _ 2 nsubj _ _
2 came come VERB VBD _ 0 root _ _
3 café café NOUN NN _ 1 nmod _ _

"""
CONLLU = "".join(
    line if line.startswith("#") else line.replace(" ", "\t").replace("+", " ")
    for line in CONLLU.splitlines(keepends=True)
)


def task_of(heads, labels=None):
    words = tuple(f"w{number}" for number in range(len(heads)))
    labels = labels or ["dep" if head else "root" for head in heads]
    tree = DependencyTree.untagged(words)._replace(heads=tuple(heads), labels=tuple(labels))
    return DependencyTask(Vocabulary.induce([tree]), (DependencyExample(words, tree, "train", ""),))
