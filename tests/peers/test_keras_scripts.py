from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # from inside Keras


@pytest.mark.parametrize(("name", "parameters"), [("wide5", 1_127_562), ("deep9", 2_120_034), ("compact4", 363_498)])
def test_a_script_runs_with_only_its_imports_changed_and_weights_move_both_ways(name, parameters):
    script, theirs, ours = (Path(__file__).parent / f"keras_scripts/{name}.py").read_text(), {}, {}
    exec(script, theirs)
    exec(
        script.replace("import keras\n", "import scratchnet as keras\n").replace("from keras", "from scratchnet"), ours
    )
    assert type(ours["model"]).__module__.startswith("scratchnet")
    assert ours["model"].count_params() == theirs["model"].count_params() == parameters
    assert ours["history"].history.keys() == theirs["history"].history.keys()
    pairs = [(each["model"].get_weights(), each["model"].predict(ours["x"], verbose=0)) for each in (ours, theirs)]
    for (weights, expected), other in zip(pairs, (theirs, ours), strict=True):
        other["model"].set_weights(weights)
        np.testing.assert_allclose(other["model"].predict(ours["x"], verbose=0), expected, atol=1e-4)
