import numpy as np
import pytest
from sklearn.base import is_classifier

import experts
from experts.kinds.sklearn_forests import FORESTS


@pytest.mark.parametrize("forest", FORESTS)
def test_a_forest_gives_its_own_predictions_to_the_last_bit(forest):
    random = np.random.default_rng(0)
    rows, labels = random.normal(size=(200, 3)), random.integers(3, size=100)
    rows[::7, 1] = np.nan
    model = forest(5, max_depth=4, random_state=0).fit(rows[:100], labels)
    own = model.predict_proba if is_classifier(model) else model.predict
    advice = experts.load(experts.dump(model)).advise({f"x{at}": rows[:, at] for at in range(3)})
    np.testing.assert_array_equal(advice, own(rows))


def test_a_forest_whose_trees_read_more_columns_than_it_has_is_refused():
    model = FORESTS[0](2).fit(np.eye(3), [0, 1, 0])
    model.n_features_in_ = 1
    with pytest.raises(experts.ModelError, match="features disagree"):
        experts.load(experts.dump(model)).advise({"x0": np.ones(1)})
