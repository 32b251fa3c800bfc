"""How many images COLMAP registers from a list of pairs."""

import shutil

import pycolmap

pycolmap.logging.minloglevel = 3


def extracted(images, names, database, features=2000):
    options = pycolmap.FeatureExtractionOptions()
    options.sift.max_num_features, options.sift.first_octave = features, 0
    pycolmap.extract_features(database, images, names, extraction_options=options)
    return database


def registered(images, features, folder, pairs, count):
    """The size of the largest model, matching the file of `pairs` or else every pair.

    COLMAP's mapper is chancy, so it gets three tries at all `count` images.
    """
    folder.mkdir()
    database = shutil.copyfile(features, folder / "database.db")
    if pairs:
        listed = pycolmap.ImportedPairingOptions(match_list_path=pairs)
        pycolmap.match_image_pairs(database, pairing_options=listed)
    else:
        pycolmap.match_exhaustive(database)
    most = 0
    for seed in range(3):
        options = pycolmap.IncrementalPipelineOptions(min_model_size=2, random_seed=seed)
        models = pycolmap.incremental_mapping(database, images, folder, options)
        most = max([most, *(model.num_reg_images() for model in models.values())])
        if most == count:
            break
    return most
