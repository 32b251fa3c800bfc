"""`python -m cbir` is the `cbir` command."""

from cbir.ui.cli import main

raise SystemExit(main())
