from .analysis.report import report as report
from .core.errors import InputError as InputError
from .core.errors import InputWarning as InputWarning
from .core.family import Family as Family
from .core.registry import make_packed as make_packed
from .core.task import load_task as load_task
from .evaluation.sentences import parse as parse
from .evaluation.stats import stats as stats
from .families.chart.env.task import Task as Task
from .families.chart.grammar.grammar import Grammar as Grammar
from .families.chart.reader.table import read as read
from .families.chart.reader.viewer import view as view
from .families.chart.studies.garden_path import garden_path as garden_path
from .families.chart.studies.held_out import held_out as held_out
from .families.chart.studies.natural_stories import natural_stories as natural_stories
from .models.export import export as export
from .models.policy import load_policy as load_policy
from .paper import reproduce as reproduce
from .toolkit.check import check_family as check_family
from .training.engine.cluster import local_ray as local_ray
from .training.engine.module import module_spec as module_spec
from .training.runs.loading import evaluate as evaluate
from .training.runs.run import train as train
from .training.sweeps.sweep import sweep as sweep

__version__: str
