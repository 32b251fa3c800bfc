from . import (
    asmk as asmk,
    augmentation as augmentation,
    bow as bow,
    expansion as expansion,
    gvp as gvp,
)
