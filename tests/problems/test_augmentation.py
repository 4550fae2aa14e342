from itertools import product

import torch
from helpers import curves, image_file, run
from torchvision.transforms import functional

from gsbench.problems.augmentation import flip_and_crop


def test_every_result_is_one_of_torchvisions_crops_and_all_occur():
    torch.manual_seed(0)
    image = torch.rand(3, 16, 18)
    padded = functional.pad(image, [2], fill=-1)
    crops = [functional.crop(padded, top, left, 16, 18) for top, left in product(range(5), repeat=2)]
    allowed = torch.stack([*crops, *map(functional.hflip, crops)])
    matches = (flip_and_crop(image.expand(1000, -1, -1, -1))[:, None] == allowed).flatten(2).all(-1)
    assert (matches.sum(1) == 1).all()
    assert matches.any(0).all()


def test_it_changes_training_repeatably_and_leaves_evaluation_alone():
    problem = {"name": "image_classification", "network": "small_cnn", "data": image_file(size=16)}
    augmented = problem | {"augmentation": "flip_crop"}
    (plain,), (first,), (again,) = (
        run(problem=block, seeds=1, budget={"steps": 3}, out=f"results{i}")
        for i, block in enumerate([problem, augmented, augmented])
    )
    assert curves([first]) == curves([again])
    assert first.curve["objective"][0] == plain.curve["objective"][0]
    assert first.curve["objective"][-1] != plain.curve["objective"][-1]
