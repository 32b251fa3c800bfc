"""DINOv2-small's class token, from the publisher's own resizing and cropping; ranked by cosine."""

import numpy as np
import torch
from common import FOLDER, PATHS, finish, run_queries, timing
from PIL import Image, ImageOps
from transformers import AutoModel

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def prepared(path, box=None):
    image = Image.open(path).convert("RGB")
    square = ImageOps.fit(image.crop(box), (256, 256), Image.Resampling.BICUBIC)
    return (np.float32(square)[16:240, 16:240] / 255 - MEAN) / DEVIATION


@torch.inference_mode()
def described(images):
    tokens = model(torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)).pooler_output
    return torch.nn.functional.normalize(tokens).numpy()


model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
with timing("extract"):
    batches = ([*map(prepared, PATHS[start : start + 8])] for start in range(0, len(PATHS), 8))
    np.save(FOLDER / "vectors.npy", vectors := np.concatenate([*map(described, batches)]))
run_queries("DINOv2-small", lambda *query: np.argsort(-vectors @ described([prepared(*query)])[0]))
finish(FOLDER / "vectors.npy")
