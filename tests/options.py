from rllib_parse.envs.chart.family import CHART
from rllib_parse.nn.building import model_options


def chart_options(**options):
    return model_options(CHART, {"encoder": "gru", **options})
