"""Say what is in each picture, with ResNet-50."""

import argparse
import sys

import numpy as np
import pretrained

import lazytensor as lt
from lazytensor import nn

MODEL = "microsoft/resnet-50"


class ResNet:
    """A residual network of bottleneck blocks."""

    def __init__(self, source):
        self.config = source.config(
            "resnet",
            layer_type="bottleneck",
            hidden_act="relu",
            num_channels=3,
            downsample_in_bottleneck=False,
        )
        self.preparation = source.json("preprocessor_config.json")
        self.weights = source.weights("resnet.", unused="num_batches_tracked")
        self.predict = lt.jit(self.logits)

    def convolve(self, x, name, stride=1):
        kernel = self.weights[f"{name}.convolution.weight"]
        x = nn.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return nn.batch_norm(x, *(self.weights[f"{name}.normalization.{part}"] for part in parts))

    def block(self, x, name, stride):
        y = nn.relu(self.convolve(x, f"{name}.layer.0"))
        y = nn.relu(self.convolve(y, f"{name}.layer.1", stride))
        y = self.convolve(y, f"{name}.layer.2")
        return nn.relu(y + (x if x.shape == y.shape else self.convolve(x, f"{name}.shortcut", stride)))

    def logits(self, pixels):
        """A score for each class, from images of shape (batch, 3, height, width)."""
        x = nn.relu(self.convolve(pixels, "embedder.embedder", stride=2))
        x = nn.max_pool2d(x, 3, stride=2, padding=1)
        for stage, depth in enumerate(self.config["depths"]):
            for layer in range(depth):
                halves = layer == 0 and (stage > 0 or self.config.get("downsample_in_first_stage"))
                x = self.block(x, f"encoder.stages.{stage}.layers.{layer}", 2 if halves else 1)
        weight, bias = self.weights["classifier.1.weight"], self.weights["classifier.1.bias"]
        return nn.linear(x.mean(axis=(2, 3)), weight, bias)


def read_image(path):
    """A picture as a viewer shows it: upright, in 8-bit RGB, and on white where it is transparent."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except Image.UnidentifiedImageError as error:
        raise pretrained.Mistake(
            f"{path} is not a picture that Pillow reads: save it as PNG or JPEG"
        ) from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise pretrained.Mistake(f"cannot read {path}: {pretrained.first_line(error)}") from error
    if image.mode[0] in "IF":  # Pillow would clip these deep greys at 255, not scale them
        grey = np.nan_to_num(np.asarray(image, np.float32))
        white = max(grey.max(), 1 if image.mode == "F" else 255 if grey.max() <= 255 else 65535)
        grey[grey == image.info.get("transparency", np.nan)] = white
        image = Image.fromarray(np.rint(grey.clip(0) / white * 255).astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def prepare(image, preparation):
    """The middle of a picture, scaled and normalised as the model's training images were."""
    size, resample = preparation["size"], preparation.get("resample", 3)
    size = size if isinstance(size, int) else size.get("shortest_edge") or size["height"]
    if size >= 384:  # models of this size were trained on whole pictures
        image = image.resize((size, size), resample)
    else:
        if max(image.size) > 16 * min(image.size):  # a thin strip would be enlarged to gigabytes
            kept = [min(side, 16 * min(image.size)) for side in image.size]
            left, top = (image.width - kept[0]) // 2, (image.height - kept[1]) // 2
            image = image.crop((left, top, left + kept[0], top + kept[1]))
        short = int(size / preparation.get("crop_pct", 0.875))
        width, height = (short * side // min(image.size) for side in image.size)
        left, top = (width - size) // 2, (height - size) // 2
        image = image.resize((width, height), resample).crop((left, top, left + size, top + size))
    pixels = (np.asarray(image) / 255 - preparation["image_mean"]) / preparation["image_std"]
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("images", nargs="+", metavar="image", help="a picture in any format that Pillow reads")
    add("--top", type=pretrained.positive, default=5, help="labels to show for each (%(default)s)")
    add("--model", default=MODEL, help="a ResNet's name on the hub, or its folder (%(default)s)")
    options = parser.parse_intermixed_args()

    model, failed = None, False
    for path in options.images:
        try:
            image = read_image(path)
        except pretrained.Mistake as error:  # one bad file should not cost the rest
            pretrained.note(f"error: {error}")
            failed = True
            continue
        model = model or ResNet(pretrained.Source(options.model))
        [logits] = model.predict(prepare(image, model.preparation))
        chances = np.exp(logits - np.logaddexp.reduce(logits))
        print(path)
        for label in np.argsort(-chances)[: options.top]:
            print(f"{chances[label]:7.1%}  {model.config['id2label'][str(label)]}", flush=True)
    sys.exit(2 if failed else 0)


if __name__ == "__main__":
    pretrained.run(main)
