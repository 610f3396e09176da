from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException


class SoldOutProvider(FakeMultiNodeProvider):
    """Stands for a cloud that has no machines left."""

    def create_node_with_resources_and_labels(self, *_):
        raise NodeLaunchException("InsufficientCapacity", "this type is sold out", None)
