"""The formats that Pillow reads well as they are, and only whole."""

from functools import partial
from typing import IO

from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.IcoImagePlugin import IcoImageFile
from PIL.ImageFile import ImageFile
from PIL.PcxImagePlugin import PcxImageFile
from PIL.PsdImagePlugin import PsdImageFile
from PIL.QoiImagePlugin import QoiImageFile
from PIL.WebPImagePlugin import WebPImageFile

from cbir.storage.sources.pictures import orientation
from cbir.storage.sources.pictures.raster import Layout, Raster, Request


def _read(plugin: type[ImageFile], file: IO[bytes], request: Request) -> Raster:
    image = plugin(file)
    turn = orientation.of_metadata(image.info.get("exif", b""), image.info.get("xmp", b""))
    layout = Layout(image.size, turn)
    request.factor(layout)
    # What Pillow calls the frames of a PSD are the layers of its one picture.
    is_animated = plugin is not PsdImageFile and getattr(image, "is_animated", False)
    return Raster(image, layout, has_more_frames=is_animated)


read_avif = partial(_read, AvifImageFile)
read_bmp = partial(_read, BmpImageFile)
read_gif = partial(_read, GifImageFile)
read_ico = partial(_read, IcoImageFile)
read_pcx = partial(_read, PcxImageFile)
read_psd = partial(_read, PsdImageFile)
read_qoi = partial(_read, QoiImageFile)
read_webp = partial(_read, WebPImageFile)
