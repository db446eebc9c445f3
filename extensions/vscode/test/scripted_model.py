"""The chat tests' scripted model, for the extension's tests. Run from the top of the checkout.

Prints its URL. Each line of stdin is a list of steps to add, and is answered by the history of the
latest request.
"""

import json
import sys

from tests.apps.chat.stand_in import Fail, Say, StandIn

with StandIn() as model:
    print(json.dumps(model.url), flush=True)
    for line in sys.stdin:
        model.will(*((Fail if "status" in step else Say)(**step) for step in json.loads(line)))
        print(json.dumps(model.last.history if model.requests else []), flush=True)
