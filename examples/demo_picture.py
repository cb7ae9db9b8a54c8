"""Draw the README's picture from the demo: python examples/demo_picture.py docs/img/demo.png"""

import sys

from matplotlib.figure import Figure
from PIL import Image

import jaxfd
from jaxfd import demo, plot
from jaxfd.simulate import FAULTS, RATE

ROWS = 14_500


def main(path: str = "demo.png") -> None:
    transient, _ = demo.run()
    result = jaxfd.detect(transient.result.model, transient.result.recording[:ROWS])
    figure = Figure((9, 4.4), layout="constrained")
    signals, score = figure.subplots(2, sharex=True, height_ratios=[1.1, 1])
    plot.signals(result, channels=["i_sa", "u_cd1", "i_n"], ax=signals)
    signals.set_title("A traction drive changes speed and load, and has four faults of 5 ms", loc="left")
    signals.label_outer()
    plot.score(result, ax=score)
    for event in transient.digest.shown():
        if event.stop < ROWS:
            name = transient.digest.likely_fault(event)
            text = f"{name}: {FAULTS[name].description}" if name in FAULTS else name
            score.text(event.start / RATE, 1.2 * event.peak, text, ha="center", va="bottom", fontsize=9)
    score.set_ylim(top=70)
    score.text(1.004, 1, "limit", va="center", fontsize=9, transform=score.get_yaxis_transform())
    figure.savefig(path, dpi=160)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
