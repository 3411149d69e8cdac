import os

from tidegate import Retry


def unless_busy(event):
    if event["data"]["busy"] and os.environ["SIMULATED_STATE"] != "healed":
        raise Retry
    return event


def as_staged(event):
    """The step before it has put the deployment's stages beside the order."""
    row, stages = event["data"]["order"], event["data"]["stages"]
    if stages["is_fussy"] and row["kind"] == "odd":
        raise ValueError("it is odd")
    if stages["loses_times"] and row["kind"] == "vague":
        del row["at"], row["paid"]
    del row["pad"]
    cents = row["cents"]
    amount = {"whole": cents, "quarters": cents / 4, "text": f"{cents}c"}[stages["amount"]]
    return event | {"data": row | {"amount": amount, "stages": stages["number"]}}
