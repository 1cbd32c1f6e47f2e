"""Dynamo's vLLM worker imports one image processor, which needs a torchvision that loads here."""

import sys
from unittest import mock

sys.modules["transformers.models.qwen2_vl.image_processing_qwen2_vl"] = mock.Mock()
