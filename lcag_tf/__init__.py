"""LCAG: decay-tree reconstruction from leaves. Names are imported on first use, so this imports no TensorFlow."""

import lazy_loader

from abcnet_tf.core.system.registry import register_lazily

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
register_lazily(__name__)
