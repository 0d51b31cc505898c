"""Label files that state class numbers give the right order, or an error."""

import pytest

import unskew
from unskew import UnskewError
from unskew.formats.labels import read_labels

NAMES = ("cat", "traffic light", "dog")


@pytest.mark.parametrize(
    "text",
    [
        "id,name\n2,dog\n0,cat\n1,traffic light",
        "Name;Class ID;Colour\r\ndog;2;red\r\ncat;0;blue\r\n;;\r\ntraffic light;1;green\r\n",
        'My classes\n\nindex,mid,display_name\n0,a,cat\n1,b,"traffic light"\n2,c,dog',
        "# Exported today\n# By us\nid,name\n0.0,cat\n2.0,dog\n1.0,traffic light",
        "3. dog\n1. cat\n2. traffic light",
        "dog|2\ncat|0\ntraffic light|1",
        "['cat', 'traffic light', 'dog']",
        ",name\n0,cat\n1,traffic light\n2,dog",
        "dog,2\ncat,0\ntraffic light,1",
        "dog 2\ncat 0\ntraffic light 1",
        "2 dog\n0  cat\n1 traffic light",
        "Classes:\n0: cat\n1: 'traffic light'\n2: dog",
        "1;traffic light\n0;cat\n2;dog",
        "2\tdog\n0\tcat\n1\ttraffic light",
        "cat, traffic light,dog\n",
        "label\ncat\ntraffic light\ndog",
    ],
)
def test_the_order_is_that_of_the_numbers(write, text):
    assert read_labels(write("labels.csv", text)) == (NAMES,)


@pytest.mark.parametrize(
    "names",
    [
        ("class 0", "class 1", "class 2"),
        ("30 km", "50 mph", "70 knots"),
        ("0", "1", "2"),
        ("tench, Tinca", "cat, Felis"),
    ],
)
def test_names_with_numbers_or_commas_stay_whole(write, names):
    assert read_labels(write("labels.txt", "\n".join(names))) == (names,)


@pytest.mark.parametrize("text", ["1 cat\n2 dog\n3 cow", "id,name\n0,cat\n2,dog", "cat,0\ndog,0"])
def test_numbers_that_do_not_run_from_0_are_an_error(write, text):
    with pytest.raises(UnskewError, match="run from 0"):
        read_labels(write("labels.txt", text))


def test_labels_for_another_number_of_classes_are_an_error(demo):
    with pytest.raises(UnskewError, match="6 classes, but there are 7 labels"):
        unskew.Model(demo / "model.onnx", demo / "spec.txt", labels=["background", *"abcdef"])
