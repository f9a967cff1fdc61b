"""Ray's provider of local nodes, with a temporary folder for each.

In a shared one, each new node deletes and unpacks the job's folder under the other nodes' workers.
"""

import os
import tempfile
from functools import partial
from unittest.mock import patch

from ray._private import parameter
from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider


class Provider(FakeMultiNodeProvider):
    def _create_node_with_resources_and_labels(self, *arguments):
        folder = tempfile.mkdtemp(prefix="", dir=os.environ["HOME"])
        own = partial(parameter.RayParams, temp_dir=folder)
        with self.lock, patch.object(parameter, "RayParams", own):
            super()._create_node_with_resources_and_labels(*arguments)
