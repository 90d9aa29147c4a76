"""Pretrained backbones. Only `presets` may be imported before TensorFlow is."""
