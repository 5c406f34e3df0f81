"""Each tutorial's challenge, solved by its hints with only what the controls offer."""


def first_pipeline(ui):
    ui.choose("Kind of x", "vector")
    ui.choose("Stage", "soft")
    ui.choose("compute at", "root")
    ui.choose("Kind of x", "vector")


def order_and_tiles(ui):
    ui.slide("tile x", 16)
    ui.slide("tile y", 16)


def vectors_and_threads(ui):
    ui.choose("Kind of x", "vector")
    ui.choose("Kind of c", "unrolled")
    ui.loop("y", "split")
    ui.choose("Kind of yo", "parallel")


def recompute_or_store(ui):
    ui.loop("y", "tile")
    for stage in ("halo", "glow"):
        ui.choose("Stage", stage)
        ui.choose("compute at", "bloom.xo")


def sliding_and_folding(ui):
    ui.loop("y", "split")
    for stage in ("soft", "rows"):
        ui.choose("Stage", stage)
        ui.choose("compute at", "ridges.yi")
        ui.choose("store at", "ridges.yo")
    ui.choose("Stage", "ridges")
    ui.choose("Kind of yo", "parallel")
    ui.slide("split y", 80)


def reductions_and_matmul(ui):
    ui.slide("tile x", 16)
    ui.slide("tile y", 6)
    ui.choose("Stage", "acc.update(0)")
    ui.choose("Kind of x", "vector")
    ui.choose("Kind of y", "unrolled")


def features_and_profiles(ui):
    ui.choose("Stage", "gy")
    ui.choose("compute at", "root")
    ui.choose("Stage", "gx")
    ui.press("Remove vectorize y")
    ui.choose("Kind of x", "vector")
    ui.choose("Stage", "moments")
    ui.choose("Kind of x", "vector")


def auto_and_tune(ui):
    ui.choose("Stage", "moments")
    ui.choose("compute at", "root")
    ui.choose("Kind of x", "vector")
    ui.press("Pin")
    ui.press("Auto")


def gpus(ui):
    ui.slide("gpu_tile x", 16)
    ui.slide("gpu_tile y", 16)
    ui.choose("Stage", "patch")
    ui.choose("compute at", "turned.xo")
    ui.press("To GPU")


def files_halide_mlir(ui):
    ui.choose("Tail of split y", "GuardWithIf")
    ui.choose("Tail of vectorize x", "GuardWithIf")
    ui.choose("Stage", "rows")
    ui.choose("Tail of vectorize x", "GuardWithIf")


def shipping(ui):
    ui.slide("split y", 16)


def wavefronts(ui):
    tiles = ".tile(s.x, s.y, xi, ti, 4096, 64).vectorize(xi, 8)"
    ui.write(f"heat.compute_root().vectorize(x, 8)\nheat.update(0){tiles}")
    assert "heat.update(0).skew(s.x, s.y, 1)" in ui.words()
    ui.write(ui.text.replace(tiles, f".skew(s.x, s.y){tiles}"))


def follow(notebook, ui):
    """`notebook` is a path such as 02-order-and-tiles.ipynb."""
    globals()[notebook.stem[3:].replace("-", "_")](ui)
