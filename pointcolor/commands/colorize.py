"""`pointcolor colorize`."""

from pathlib import Path

from common.errors import InputError, naming
from common.io import formats
from common.units import in_meters, parse_crs, parse_units
from pointcolor.commands.shared import check_outputs, progress_bar, use_threads


def run(
    source: Path,
    output: Path,
    weights: Path,
    crs: str | None = None,
    units: str = "",
    recolor: bool = False,
    device: str = "auto",
    backend: str = "auto",
    preview: Path | None = None,
    jobs: float | None = None,
) -> None:
    check_outputs([source, weights], output, preview)
    given = parse_crs(crs)
    if units:
        parse_units(units)
    with progress_bar() as show:
        show("Reading", 0)
        cloud = formats.read(source, colors=not recolor)
        if cloud.rgb is not None and cloud.rgb.any():
            raise InputError(f"{source}: it already has colors; add --recolor to replace them with guesses")
        show("Starting", 0.1)
        use_threads(jobs)
        from pointcolor.colorizer import Colorizer

        colorizer = Colorizer(weights=weights, device=device, backend=backend)
        with naming(source):
            colored = cloud.with_rgb(colorizer(cloud, given, units, lambda share: show("Coloring", 0.2 + 0.7 * share)))
        show("Writing", 0.9)
        formats.write(output, colored)
        if preview:
            from common.render import from_above, save_picture

            shown = colored.finite()
            assert shown.rgb is not None
            save_picture(preview, from_above(in_meters(shown.xyz, given or cloud.crs, units), [shown.rgb]))
    if not (units or given or cloud.crs):
        print("The file states no CRS, so its units were taken as meters; --units overrides that.")
    print(f"Wrote {len(cloud):,} points to {output}")
