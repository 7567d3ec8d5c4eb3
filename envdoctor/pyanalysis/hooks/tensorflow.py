"""From 2.16 on, TensorFlow's `__init__.py` adds a folder of Keras to its `__path__`, which makes `tensorflow.keras`."""

from __future__ import annotations

from envdoctor.pyanalysis.finder import Finder, Spec
from envdoctor.pyanalysis.scan.search import mentions


def with_keras_folder(finder: Finder, name: str, spec: Spec) -> Spec:
    """With tf-keras installed, a program may choose that one at run time, so nothing is added."""
    if name != "tensorflow" or not mentions(finder.runtime.read(spec.path) or b"", '"keras._tf_keras.keras"'):
        return spec
    keras = finder.find_top("keras")
    inside = finder.find("_tf_keras", keras.folders) if keras and not finder.find_top("tf_keras") else None
    return spec._replace(folders=(*spec.folders, *inside.folders)) if inside else spec
