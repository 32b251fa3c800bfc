"""Which files are images. The content decides; the name only spares reading the obvious others."""

import posixpath

_IMAGES = """jpg jpeg jpe jfif mpo png apng tif tiff ptif webp gif bmp jp2 j2k jpf jpx avif heic
    heif hif pbm pgm ppm pnm pfm psd ico pcx qoi"""
# Camera RAW files are here to spare fetching them. ".raw" is not, since it may hold anything.
_OTHERS = """3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2
    srf srw x3f 3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts webm wmv aac flac m4a mp3 ogg wav
    ai doc docx eps epub htm html indd md odt pdf ppt pptx ps rtf svg txt xls xlsx
    aae csv dop ini json jsonl log md5 parquet pp3 toml tsv xml xmp yaml yml
    7z bz2 db gz iso rar sqlite tar tgz xz zip"""
_IMAGE_EXTENSIONS = {f".{name}" for name in _IMAGES.split()}
_OTHER_EXTENSIONS = {f".{name}" for name in _OTHERS.split()}


def extension(path: str) -> str:
    return posixpath.splitext(path)[1].lower() or "with no extension"


def is_named_as_image(path: str) -> bool:
    return extension(path) in _IMAGE_EXTENSIONS


def is_never_an_image(path: str) -> bool:
    return extension(path) in _OTHER_EXTENSIONS
