"""The JSON API behind the web page. docs/web.md lists its routes."""

import io
import json
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Query, Request, Response

from cbir.errors import CbirError, NotFoundError, UsageError
from cbir.jobs import browsing
from cbir.jobs.browsing import Indexed
from cbir.jobs.scenes import Group
from cbir.jobs.search.box import Box
from cbir.option_fields import described
from cbir.recipe import Recipe
from cbir.ui.service import Service
from cbir.ui.uploads import MOST_BYTES, received

if TYPE_CHECKING:
    from cbir.jobs.duplicates import Duplicates, DuplicateSet

Set = TypeVar("Set", Group, "DuplicateSet")
_PREVIEWS = 4


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return await service.current()


async def _page(
    offset: Annotated[int, Query(ge=0)] = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> slice:
    return slice(offset, offset + limit)


Served = Annotated[Service, Depends(_service)]
Page = Annotated[slice, Depends(_page)]
router = APIRouter(prefix="/api")


def answer(data: Any, status: int = 200) -> Response:
    """In ASCII, as the command prints it, since a file's name need not be valid Unicode."""
    return Response(json.dumps(data), status, media_type="application/json")


def _download(table: bytes, name: str) -> Response:
    saved = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(table, headers=saved, media_type="text/csv")


@router.get("/info")
def info(service: Served) -> Response:
    return answer(service.collection.info())


@router.get("/settings")
def settings(service: Served) -> Response:
    snapshot = service.collection.snapshot
    return answer(
        {
            "name": str(snapshot.store).replace("\\", "/").rpartition("/")[2],
            "compact": snapshot.options.vectors.only,
            "upload_bytes": MOST_BYTES,
            "options": {field.name: described(field) for field in fields(Recipe)},
        }
    )


@router.get("/images")
def images(service: Served, page: Page, filter: str = "") -> Response:
    paths = service.collection.shelves.paths(filter)
    return answer({"total": len(paths), "images": service.facts(paths[page])})


@router.get("/images/{image}")
async def image(service: Served, image: str) -> Response:
    source = service.source(image)
    if isinstance(source, Indexed):
        missing = browsing.is_missing(service.collection.snapshot, source)
        return answer(source.to_json() | {"missing": missing})
    _, (width, height) = await service.compute(browsing.view, io.BytesIO(source), 256)
    return answer({"id": image, "path": None, "width": width, "height": height, "columns": {}})


@router.get("/images/{image}/thumbnail")
def thumbnail(service: Served, image: int) -> Response:
    return Response(service.collection.picture(image), media_type="image/jpeg")


@router.get("/images/{image}/view")
async def view(service: Served, image: str) -> Response:
    source = service.source(image)
    if isinstance(source, Indexed):
        data = await service.compute(service.collection.picture, source.id, True)
    else:
        data, _ = await service.compute(browsing.view, io.BytesIO(source))
    return Response(data, media_type="image/jpeg")


@router.post("/uploads")
async def upload(service: Served, request: Request) -> Response:
    data = await received(request)
    try:
        await service.compute(browsing.view, io.BytesIO(data), 256)
    except CbirError as error:
        raise UsageError(f"Cannot use that file: {error}.") from None
    return answer({"id": service.uploads.add(data)})


async def _asked(
    service: Service, request: Request
) -> tuple[Indexed | bytes, Box | None, dict[str, Any]]:
    """The query's image, its box, and the other parameters."""
    given = {name: value for name, value in request.query_params.items() if value}
    posted = request.method == "POST"
    source = await received(request) if posted else service.source(given.pop("image", ""))
    return source, Box.checked(given.pop("box").split(",")) if "box" in given else None, given


@router.api_route("/search", methods=["GET", "POST"])
async def search(
    service: Served, request: Request, top: Annotated[int, Query(ge=1)] = 20, format: str = "json"
) -> Response:
    source, box, given = await _asked(service, request)
    how = service.collection.recipe(**{k: given[k] for k in given.keys() - {"top", "format"}})

    def run() -> Response:
        results = service.collection.search(source, box, top, **how.settings())
        if format == "csv":
            return _download(results.to_csv(), "results.csv")
        paths = list({path for hit in results for path in (hit.path, *hit.via)})
        shown = dict(zip(paths, service.facts(paths), strict=True))
        return answer(results.to_json() | {"verified": results.verified, "images": shown})

    return await service.compute(run)


@router.api_route("/compare", methods=["GET", "POST"])
async def compare(service: Served, request: Request, other: int, mirror: bool = False) -> Response:
    source, box, _ = await _asked(service, request)
    work = partial(service.collection.compare, source, other, box, mirror=mirror)
    return answer({"points": (await service.compute(work)).round(1).tolist()})


def _summaries(service: Service, sets: Sequence[Set], page: slice) -> dict[str, Any]:
    shown = [
        {"size": len(s.images), "images": service.facts(s.images[:_PREVIEWS])} for s in sets[page]
    ]
    return {"total": len(sets), "sets": shown}


def _holding(service: Service, sets: Sequence[Set], image: int, kind: str) -> Set:
    path = service.collection.image(image).path
    for each in sets:
        if path in each.images:
            return each
    raise NotFoundError(f"That image is in no {kind}.")


@router.get("/groups")
def groups(service: Served, page: Page) -> Response:
    return answer(_summaries(service, service.collection.shelves.groups, page))


@router.get("/groups/{image}")
def group(service: Served, image: int, page: Page) -> Response:
    paths = _holding(service, service.collection.shelves.groups, image, "group").images
    return answer({"total": len(paths), "images": service.facts(paths[page])})


def _found(service: Service) -> "Duplicates":
    if service.duplicates.found is None:
        raise NotFoundError("Duplicates have not been found yet. POST to /api/duplicates first.")
    return service.duplicates.found


@router.post("/duplicates")
async def find_duplicates(service: Served) -> Response:
    service.duplicates.start()
    return answer(service.duplicates.state)


@router.get("/duplicates")
def duplicates(service: Served, page: Page, format: str = "json") -> Response:
    if format == "csv":
        return _download(_found(service).to_csv(), "duplicates.csv")
    job = service.duplicates
    state = job.state | {"images": len(service.collection)}
    return answer(state | _summaries(service, job.found.sets if job.found else [], page))


@router.get("/duplicates/unjudged")
def unjudged(service: Served, page: Page) -> Response:
    doubts = [(path, cause) for cause, paths in _found(service).doubts.items() for path in paths]
    shown = [service.facts([path])[0] | {"cause": cause} for path, cause in doubts[page]]
    return answer({"total": len(doubts), "images": shown})


@router.get("/duplicates/{image}")
def duplicate_set(service: Served, image: int, page: Page) -> Response:
    copies = _holding(service, _found(service).sets, image, "set of duplicates")
    kinds = [{}, *map(vars, copies.copies)][page]
    shown = [a | b for a, b in zip(service.facts(copies.images[page]), kinds, strict=True)]
    return answer({"total": len(copies.images), "images": shown})
