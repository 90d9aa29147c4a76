from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="yoga-pose",
    version="0.1.0",
    description="From a folder of photos or CSV shards to a trained TensorFlow model.",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    keywords=["tensorflow", "apache-beam", "tfds", "image-classification", "tabular"],
    classifiers=[
        "Intended Audience :: Developers",
        "Intended Audience :: Education",
        "Programming Language :: Python :: 3.11",
        "Programming Language :: Python :: 3.12",
        "Programming Language :: Python :: 3.13",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
    ],
    python_requires=">=3.11",
    packages=find_packages(include=["beam_jobs*", "tfds_yoga*", "train*"]),
    package_data={"": ["templates/*", "configs/*.cfg", "*.md", "*.bib", "*.txt"]},
    install_requires=[
        "absl-py>=2.1",
        "apache-beam>=2.79,<3",
        "av>=16",
        "etils[epath]>=1.13",
        "filelock>=3.16",
        "google-crc32c>=1.7",
        "huggingface_hub>=1.0",
        "importlib_resources>=6.4",  # TFDS needs it for packaged builders, but does not say so.
        "jinja2>=3.1",
        "kagglehub>=1.0",
        "keras>=3.15.1,<3.16",  # keras-hub 0.32 does not import on 3.16.
        "keras-hub>=0.32,<0.33",
        "matplotlib>=3.10",
        "numpy>=2.0",
        "pandas>=2.2",
        "pillow>=12.0",
        "pillow-heif>=1.1",
        "pyarrow>=21",
        "safetensors>=0.6",
        "scipy>=1.14",
        "tensorboard>=2.22",
        "tensorflow>=2.22,<2.23",
        "tensorflow-datasets>=4.9.10,<4.10",
        "tqdm>=4.66",
    ],
    extras_require={
        "gpu": ["tensorflow[and-cuda]>=2.22,<2.23"],
        "gcp": ["apache-beam[gcp]>=2.79,<3"],
        "benchmarks": ["psutil", "xgboost"],
        "litert": ["ai-edge-litert>=2.0"],
        "onnx": ["onnxruntime>=1.22", "tf2onnx>=1.17"],
        "tfds-cli": ["mlcroissant>=1.0.9"],  # The `tfds` command needs it, but does not say so.
        "dev": [
            "build",
            "hypothesis",
            "import-linter",
            "mlcroissant",
            "mypy",
            "psutil",
            "pytest",
            "ruff",
        ],
    },
)
