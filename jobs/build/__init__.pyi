from .pipeline import build as build
from .state import Build as Build
from .tasks import Task as Task, unkeyed as unkeyed
