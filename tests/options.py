from rllib_parse.families.chart.family import CHART
from rllib_parse.models.building import model_options


def chart_options(**options):
    return model_options(CHART, {"encoder": "gru", **options})
