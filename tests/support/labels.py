"""Writers of label files for `learn`."""

import json


def make_labelme_shape(label, shape_type, points, **fields):
    return {"label": label, "shape_type": shape_type, "points": points, **fields}


def write_labelme_file(path, shapes, **fields):
    path.write_text(json.dumps({"version": "5.5.0", "flags": {}, "shapes": shapes, "imageData": None, **fields}))
