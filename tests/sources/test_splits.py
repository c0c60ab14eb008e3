import pytest

from pixelgate.sources import splits

NAMES = {
    "train": ["seg_train", "Final_Training", "train2017", "trainval", "train_val", "train_v2",
              "TRAIN", "trainset", "Split-train", " train "],
    "eval": ["dev", "devel", "val2014", "Validation Data", "valid_imgs"],
    "test": ["Final_Test", "holdout", "hold_out", "test1", "testA", "t10k", "PublicTest",
             "test-dev2017", "testimages"],
    None: ["test tubes", "freight_train", "bullet train", "dev patel", "val kilmer", "contest",
           "trainer", "train_test", "trainannot", "猫train", "", "2017"],
}  # fmt: skip


@pytest.mark.parametrize("split", NAMES)
def test_whole_names(split):
    assert {name: splits.named_by(name) for name in NAMES[split]} == dict.fromkeys(
        NAMES[split], split
    )


@pytest.mark.parametrize(
    ("path", "last", "every"),
    [
        ("train/mnist-test.tfrecord", "test", {"test"}),
        ("t10k-images-idx3-ubyte", "test", {"test"}),
        ("test/freight_train/1.jpg", "test", {"test"}),
        ("train/dev patel", "train", {"train"}),
        ("cars_test/1.jpg", "test", {"test"}),
        ("ImageSets/trainval.txt", "train", {"train", "eval"}),
        ("latest/devices.csv", None, set()),
    ],
)
def test_mentions(path, last, every):
    assert (splits.mentioned_in(path), splits.all_mentioned_in(path)) == (last, every)
