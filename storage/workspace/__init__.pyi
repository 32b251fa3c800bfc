from .outputs import Output as Output
from .roles import Roles as Roles
from .root_files import Manifest as Manifest, Plan as Plan
from .store import DamageError as DamageError, Store as Store
