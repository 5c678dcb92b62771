import pytest
from sklearn import datasets

import foldwise as fw


@pytest.mark.parametrize("name", ["iris", "wine", "breast-cancer", "digits"])
def test_an_example_is_what_scikit_learn_loads(name):
    expected = getattr(datasets, f"load_{name.replace('-', '_')}")()
    *columns, target = fw.read_table(f"example:{name}").iter_columns()
    assert [column.name for column in columns] == list(expected.feature_names)
    assert [column.to_list() for column in columns] == expected.data.T.tolist()
    assert target.cast(str).to_list() == [str(c) for c in expected.target_names[expected.target]]
