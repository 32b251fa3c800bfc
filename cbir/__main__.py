from cbir.ui.cli import run

run()
