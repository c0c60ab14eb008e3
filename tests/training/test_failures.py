import pytest
import tensorflow as tf

from pixelgate.training.inputs.failures import explained_by_gate
from tests.training.small_datasets import LINEAR, SCHEMA, make_dataset


def test_a_bad_record_is_named_wherever_an_input_pipeline_meets_it(tmp_path, cli):
    model = cli("train", make_dataset(tmp_path / "good"), tmp_path / "out", *LINEAR).json["model"]
    # TensorFlow's parser refuses the first, and the decoder's guard the second.
    unparsable = make_dataset(tmp_path / "one", train={"label": 0.5})
    short = make_dataset(tmp_path / "two", eval={"image": b"cut"})
    for command, shard in [
        (["train", unparsable, tmp_path / "new", *LINEAR], unparsable / "Split-train"),
        (["train", short, tmp_path / "new", *LINEAR], short / "Split-eval"),
        (["evaluate", model, short, "--json"], short / "Split-eval"),
    ]:
        ran = cli(*command)
        (finding,) = ran.json["findings"]
        assert (ran.code, finding["file"], finding["index"]) == (1, str(shard / "records"), 11)


def test_an_error_that_the_records_did_not_cause_goes_on(tmp_path):
    records = make_dataset(tmp_path) / "Split-train"
    with pytest.raises(tf.errors.InvalidArgumentError), explained_by_gate(SCHEMA, records):
        tf.gather([1], 5)
