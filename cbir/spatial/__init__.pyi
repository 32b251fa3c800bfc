from . import area_ratio as area_ratio, copies as copies, homography as homography
from .verification import (
    Fit as Fit,
    VerificationOptions as VerificationOptions,
    Verifier as Verifier,
    View as View,
)
