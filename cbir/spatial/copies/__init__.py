"""Telling a copy of a picture from another picture like it, and which of two copies is better.

| module | answers |
| --- | --- |
| `fingerprints` | which pictures look alike as wholes, with no need of features |
| `templates` | which of many filled-in forms are nearest |
| `outlines` | whether a transform could lead from a picture to its copy |
| `alignment` | the exact transform, and both pictures in one frame |
| `agreement` | whether they are one exposure |
| `tones` | whether one was recoloured |
| `changes` | where they differ, beyond their noise |
| `additions` | whether that was added to one, or rewritten |
| `quantisation` | whether JPEG's rounding accounts for their difference |
| `fine_detail` | whether one has detail that the other has lost |
| `provenance` | whether one was enlarged, sharpened or framed |
| `traits` | which was made from which, and what it has lost |
| `comparison` | all of that, for one pair, by the `limits` |
| `sets` | the sets of copies among many pairs |

Transforms are 3×3, and in units of each picture's longer side unless they are said to be in pixels.
"""
