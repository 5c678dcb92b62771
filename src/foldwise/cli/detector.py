"""`foldwise detector`: train an object detector, and run it on pictures."""

from pathlib import Path
from typing import Annotated

import typer

import foldwise
from foldwise.cli.options import refuse_overwriting
from foldwise.cli.terminal import print_json, say_written
from foldwise.runtime.outputs import MODEL, require_output, writing

app = typer.Typer(help="Train an object detector, and run it on pictures.", no_args_is_help=True)


@app.command()
def train(
    positives: Annotated[Path, typer.Option(help="Folder of patches cropped to the object.")],
    out: Annotated[Path, typer.Option(help="The detector file to write.")],
    backgrounds: Annotated[
        Path | None, typer.Option(help="Folder of whole pictures without the object.")
    ] = None,
    negatives: Annotated[
        Path | None, typer.Option(help="Folder of patches of other things.")
    ] = None,
    window_size: Annotated[int, typer.Option(help="Most pixels on the window's longer side.")] = 24,
    max_stages: Annotated[int, typer.Option(help="Stop after this many stages.")] = 20,
    samples: Annotated[
        int, typer.Option(min=1, help="Positives, and negatives, per stage.")
    ] = 10_000,
    mirror: Annotated[bool, typer.Option(help="A mirror image is the object too.")] = True,
    vary_backgrounds: Annotated[
        bool, typer.Option(help="Also mine turned, stretched and inverted backgrounds.")
    ] = True,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same detector.")
    ] = 0,
    jobs: Annotated[int | None, typer.Option(help="Threads; all cores by default.")] = None,
) -> None:
    """Train a detector from folders of images."""
    from foldwise.vision.images import image_files

    detector = foldwise.vision.HaarDetector(
        window_size=window_size,
        max_stages=max_stages,
        n_samples=samples,
        mirror=mirror,
        vary_backgrounds=vary_backgrounds,
        n_jobs=jobs,
        random_state=seed,
        verbose=True,
    )
    for folder in filter(None, (positives, negatives, backgrounds)):
        for image in image_files(folder):
            refuse_overwriting(image, out)
    with writing(out, MODEL) as draft:  # A place that cannot be written is found before training.
        foldwise.save(detector.fit(positives, negatives, backgrounds), draft)
    say_written(out, f"Wrote {out}")


@app.command()
def find(
    model: Annotated[Path, typer.Argument(help="A file from `foldwise detector train`.")],
    image: Annotated[Path, typer.Argument(help="The picture to search.")],
    out: Annotated[Path | None, typer.Option(help="Write a copy with the boxes drawn.")] = None,
    scale_step: Annotated[float, typer.Option(help="Ratio between sizes of window.")] = 1.1,
    min_size: Annotated[int | None, typer.Option(help="Least width, in pixels.")] = None,
    max_size: Annotated[int | None, typer.Option(help="Greatest width, in pixels.")] = None,
    min_neighbors: Annotated[int, typer.Option(help="More gives fewer false boxes.")] = 3,
    jobs: Annotated[int | None, typer.Option(help="Threads; all cores by default.")] = None,
) -> None:
    """Print the objects' boxes as JSON, the surest first."""
    from foldwise.vision.images import PICTURES, save_annotated

    if out:
        refuse_overwriting(model, out)
        refuse_overwriting(image, out)
        require_output(out, *PICTURES)
    detector = foldwise.load(model)
    if not isinstance(detector, foldwise.vision.HaarDetector):
        raise ValueError(
            f"{str(model)!r} is a model for tables. Give a file from `foldwise detector train`."
        )
    boxes = detector.set_params(n_jobs=jobs).detect(
        image,
        scale_step=scale_step,
        min_size=min_size,
        max_size=max_size,
        min_neighbors=min_neighbors,
    )
    if out:
        save_annotated(image, boxes, out)
    named = [dict(zip(("x", "y", "width", "height"), box, strict=True)) for box in boxes.tolist()]
    print_json({"image": str(image), "boxes": named})
