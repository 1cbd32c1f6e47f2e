"""SGLang imports this on a CPU. Nothing of the real vLLM is needed."""
