"""For a launcher other than Dynamo that checkpoints an `AsyncLLM` or an `LLM`.

Call these in the process that built the engine. Where launchlink is not enabled they do nothing.
"""

from launchlink.adapters.vllm.main_process import main

detach, restored, ready = main.detach, main.restored, main.resumed
