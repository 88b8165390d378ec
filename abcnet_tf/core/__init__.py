"""The code that both packages share. It has no jet or tree concepts."""

from abcnet_tf.core.system.environment import set_backend_defaults

set_backend_defaults()
