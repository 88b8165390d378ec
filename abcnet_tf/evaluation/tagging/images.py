"""Figure 2 of the ABCNet paper: average jet images of all particles and of those with the highest attention."""

from dataclasses import dataclass

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterExponent

from abcnet_tf.core.data.events import Events
from abcnet_tf.core.inference.batching import run_model
from abcnet_tf.core.reporting.style import format_plot_label
from abcnet_tf.core.types import Array
from abcnet_tf.data.event_weights import get_event_weights
from abcnet_tf.data.labels import match_classes
from abcnet_tf.models.tagger import Tagger


@dataclass(frozen=True)
class JetImages:
    """Average jet images, by class.

    Attributes:
        images: For each class name, [1 + GAPLayers, Δη pixels, Δφ pixels]: the mean fraction of a jet's pT in each
            pixel, first from all particles and then from those that each GAPLayer selects.
        edges: The pixel edges of both axes, [pixels + 1].
        top: The fraction of particles that a GAPLayer selects.
    """

    images: dict[str, Array]
    edges: Array
    top: float

    def draw(self, figure: Figure) -> None:
        """Draw one row of images for each class. A pixel whose sum is 0 or negative is blank.

        Args:
            figure: An empty figure.
        """
        stack = np.array(list(self.images.values()))
        grid = figure.subplots(*stack.shape[:2], squeeze=False, sharex=True, sharey=True)
        color_scale = LogNorm(stack.max() * 1e-5, stack.max())
        for name, images, row in zip(self.images, stack, grid, strict=True):
            for layer, (image, axes) in enumerate(zip(images, row, strict=True)):
                mesh = axes.pcolormesh(self.edges, self.edges, image.T, norm=color_scale)
                axes.set(xlabel="Δη", ylabel=f"{format_plot_label(name, 20)}\nΔφ [rad]", aspect="equal")
                if axes in grid[0]:
                    axes.set_title(f"GAPLayer {layer}" if layer else "All particles")
                axes.label_outer()
        grid[0, 0].locator_params(nbins=3)
        figure.colorbar(mesh, ax=grid[:2], label="log₁₀ of the mean pT fraction", format=LogFormatterExponent())


def jet_images(model: Tagger, events: Events, *, top: float = 0.05, pixels: int = 33) -> JetImages:
    """Average the jets of each class, each centered on its pT-weighted centroid and normalized to a total pT of 1.

    Args:
        model: The tagger whose attention selects particles.
        events: Labelled jets. The averages use their signed weights.
        top: Each GAPLayer selects this fraction of all particles: those with its highest self-coefficients.
        pixels: The number of pixels on each axis.

    Returns:
        The images of each class whose summed weight is positive.
    """
    events = match_classes(events, model.classes)
    outputs = run_model(model.attention(), events)
    jets = Events.from_padded(outputs.pop("mask"), outputs)
    jet_index = jets.event_of_particle
    pt = np.exp(jets.particles["log_pt"])
    pt_fractions = pt / jets.sum_per_event(pt)[jet_index]
    points = jets.particles["points"] - jets.sum_per_event(pt_fractions * jets.particles["points"])[jet_index]
    edges = np.linspace(-1, 1, pixels + 1) * max(0.4, np.quantile(np.abs(points), 0.99))
    coefficients = jets.particles["self_coefficients"]
    selections = [np.ones(len(pt), dtype=bool), *(coefficients >= np.quantile(coefficients, 1 - top, axis=0)).T]
    images = {}
    for label, name in enumerate(model.classes):
        weights = get_event_weights(events) * (events.per_event["label"] == label)
        if weights.sum() > 0:
            contents = pt_fractions[:, 0] * weights[jet_index] / weights.sum()
            images[name] = np.array(
                [np.histogramdd(points, [edges] * 2, weights=contents * selection)[0] for selection in selections]
            )
    return JetImages(images, edges, top)
