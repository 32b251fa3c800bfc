import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cbir import CbirError
from cbir.storage.sources.listing import list_images


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"x")


def test_clutter_is_passed_over_and_other_files_are_counted(tmp_path):
    touch(tmp_path, "a.jpg", "scan", ".hidden.jpg", "._a.jpg", "@eaDir/a.jpg/t.jpg", ".git/b.png")
    touch(tmp_path, "a.CR2", "b.cr2", "film.mp4", "w/cbir-workspace.json", "w/outputs/x.jpg")
    touch(tmp_path, "pairs-links/.cbir-links", "pairs-links/a.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    listing = list_images(tmp_path)
    assert set(listing.files) == {"a.jpg", "scan"}
    assert listing.others == {".cr2": 2, ".mp4": 1}


def test_links_are_followed_but_no_folder_twice(tmp_path):
    touch(tmp_path, "images/real/a.jpg", "outside/b.jpg")
    links = {"alias": "real", "real/loop": "..", "more": "../outside", "c.jpg": "real/a.jpg"}
    for name, target in (links | {"broken.jpg": "nowhere", "self.jpg": "self.jpg"}).items():
        (tmp_path / "images" / name).symlink_to(target)
    listing = list_images(tmp_path / "images")
    assert set(listing.files) == {"real/a.jpg", "more/b.jpg", "c.jpg"}
    assert set(listing.absent | listing.blocked) == {"broken.jpg", "self.jpg"}


@pytest.mark.parametrize(
    "text",
    [
        'path,title\na.jpg,"x, y"\nb c.jpg,é\n',
        '\ufeffpath,title\r\na.jpg,"x, y"\r\nb c.jpg,é',
        "Path;title\n\na.jpg;x, y\n;\nb c.jpg;é\n\n",
        "My list\n\ntitle\tPATH\nx, y\t./a.jpg\né\tb c.jpg\n",
        'sep=,\n path , title,\ra.jpg, "x, y",\rb c.jpg,é,\r',
    ],
)
def test_a_list_as_people_save_it_gives_the_clean_result(tmp_path, text):
    touch(tmp_path, "a.jpg", "b c.jpg", "unlisted.jpg")
    (tmp_path / "list.csv").write_bytes(text.encode())
    listing = list_images(tmp_path / "list.csv")
    assert set(listing.files) == {"a.jpg", "b c.jpg"}
    assert listing.columns == {"a.jpg": {"title": "x, y"}, "b c.jpg": {"title": "é"}}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"file,title\na.jpg,x\n", "no header with a column named 'path'"),
        (b"path,title\na.jpg,x, y\n", "line 2 has more cells"),
        (b"path,title\n,x\n", "line 2 has no path"),
        (b'path,title\na.jpg,"x\nb.jpg,y\n', "quote"),
        (b"path,Path\na,b\n", "two columns"),
        (b"path,title\na.jpg,x\na.jpg,y\n", "two different rows"),
        ("path,title\na.jpg,é\n".encode("cp1252"), "not UTF-8"),
        ("path\na.jpg\n".encode("utf-16"), "not UTF-8"),
        (b"path\nftp://me:hunter2@127.0.0.1/a.jpg\n", "ftp://127.0.0.1/a.jpg is listed with cred"),
    ],
)
def test_an_unclear_list_names_the_cause(tmp_path, data, message):
    (tmp_path / "list.csv").write_bytes(data)
    with pytest.raises(CbirError, match=message):
        list_images(tmp_path / "list.csv")


def test_text_and_parquet_lists(tmp_path):
    touch(tmp_path, "a.jpg", "x/b.jpg")
    paths = ["a.jpg", str(tmp_path / "x/b.jpg"), "gone.jpg"]
    (tmp_path / "list.txt").write_text("\r\n".join(paths) + "\r\n\r\n")
    pq.write_table(pa.table({"Path": paths, "year": [1, 2, 3]}), tmp_path / "list.parquet")
    for name in ("list.txt", "list.parquet"):
        listing = list_images(tmp_path / name)
        assert (list(listing.files), list(listing.absent)) == (paths[:2], paths[2:])
    assert listing.columns["a.jpg"] == {"year": 1}
