import pandas as pd
from test_findings import found, with_models


def test_members_with_the_same_weights_are_named_before_any_number(tmp_path):
    members = {f"m@{label}": label for label in ("step900", "step0", "step80")}
    study = with_models(tmp_path, ["t"], list(members), {})
    study.design["series"] = [{"name": "m", "title": "Mine", "axis": "step", "members": members}]
    study.tables["members"] = pd.DataFrame({"encoder": list(members), "weights": ["a", "b", "a"]})
    assert "(3 members). 'step80' and 'step900' have the same weights. In 'step0'" in found(study)["findings"][0]
    study.tables["members"] = pd.DataFrame({"encoder": list(members), "weights": ["a", "b", "c"]})
    assert "same weights" not in str(found(study))
