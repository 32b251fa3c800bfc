"""The thresholds by which two pictures are compared."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """Levels are of 255."""

    agreeing: float = 0.6  # the share of textured blocks; a caption may cover the rest
    agreeing_if_unedited: float = 0.25  # coarse JPEG leaves blocks where there was faint detail
    faint_detail: float = 0.3  # variance, in a thumbnail: that of a photo taken in the dark
    firm_detail: float = 4.0  # variance, in an original: coarse JPEG still keeps this
    shared_grain: float = 0.45  # two exposures share none, and a copy nearly all
    changed: float = 0.4  # the share of the cells that additions may cover
    colour_shift: float = 1.5  # levels, beyond the pair's noise, that make another colour
    paler: float = 0.5  # a copy with this share of the other's hues has lost them
    same_scale: float = 1.002  # sizes are rounded
    whole: float = 0.985  # of a picture's area: less is a crop
    least_turn: float = 0.005  # radians
    explained: float = 2.5  # misfit: a picture's compression gives 1, and resampling adds some
    gain: float = 1.05  # see `Compression.gain`: from this, one of the two was filtered
    sharpened: float = 1.1  # likewise, of `provenance.sharpness`
    inherited: float = 0.5  # misfit: under this, the other picture has this one's artefacts
    hidden_steps: float = 1.35  # the misfit of a codec whose steps cannot be read, as a guess
    least_evidence: float = 0.03  # of surprise or impurity; two files of equal pixels show less
    finer_detail: float = 0.06  # see `provenance.finer_detail`: an enlargement has less
    same_detail: float = 0.75  # squared correlation of the finest detail; aliasing leaves less
    kept_detail: float = 0.8  # of a reduced copy's finest detail, which the better one must have
    rounded_up: float = 0.45  # see `FineDetail.shared`: under this, compression did not make it
    wiped: float = 0.35  # likewise: the other was softened, for sharpening leaves more in common
    out_of_reach: float = 0.02  # see `FineDetail.out_of_reach`: clipped colours put a few there
    imprint: float = 0.06  # see `FineDetail.imprint`: chance gives less


LIMITS = Limits()
