"""Importing this registers the `yoga_pose` dataset with TFDS."""

from tfds_yoga.tfds_yoga_dataset_builder import YogaPose

__all__ = ["YogaPose"]
