"""vLLM's server imports this package for its HTTP metrics, and conda-forge lacks it."""

from unittest.mock import Mock

Instrumentator = Mock()
