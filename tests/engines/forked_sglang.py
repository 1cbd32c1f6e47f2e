"""How the forker boots SGLang. Each boot calls `then` with the tokens of its first answer."""

import multiprocessing
import os

import sglang
from sglang.srt import runtime_context
from sglang.srt.entrypoints import http_server
from sglang.srt.managers.io_struct import ContinueGenerationReqInput, PauseGenerationReqInput
from sglang.srt.models.registry import ModelRegistry  # noqa: F401  Each scheduler would load it.
from sglang.srt.plugins import load_plugins
from sglang.srt.server_args import prepare_server_args

from tests.engines import harness

engines = []


def start(arguments, then):
    _fork_children_ahead()
    engines.append(sglang.Engine(**arguments))
    then(engines[0].generate(input_ids=[5, 6], sampling_params={"max_new_tokens": 1})["output_ids"])


def serve(arguments, flags, then):
    _fork_children_ahead()
    load_plugins()
    port = arguments["port"]
    http_server.launch_server(
        prepare_server_args(flags),
        launch_callback=lambda: then(harness.generate(port, [5, 6])["output_ids"]),
    )


def values():
    context = runtime_context.get_context()
    main = {key: context.config_leaf(key) for key in context.server_args.__struct_fields__}
    return main | {
        "tokens": engines[0]._scheduler_init_result.scheduler_infos[0]["max_total_num_tokens"]
    }


def pause_and_resume():
    engine, manager = engines[0], engines[0].tokenizer_manager
    engine.loop.run_until_complete(
        manager.pause_generation(PauseGenerationReqInput(mode="retract"))
    )
    engine.loop.run_until_complete(manager.continue_generation(ContinueGenerationReqInput()))
    # It releases memory only when idle, which a flush can wait for.
    assert engine.loop.run_until_complete(manager.flush_cache(timeout_s=100)).success
    engine.release_memory_occupation(["kv_cache"])
    engine.resume_memory_occupation(["kv_cache"])


def stop():
    engines.pop().shutdown()


def _fork_children_ahead():
    """For the scheduler and the detokenizer, which would each import SGLang anew.

    Like spawned ones, they have no plugin yet, and get only the environment and what is pickled.
    """

    def wait(orders):
        environment, target, args = orders.recv()
        os.environ.update(environment)
        target(*args)

    def spare():
        theirs, ours = multiprocessing.Pipe(duplex=False)
        process = multiprocessing.get_context("fork").Process(
            target=wait, args=(theirs,), daemon=True
        )
        process.start()
        return process, ours

    def take(target, args):
        process, orders = spares.pop()
        process.start = lambda: orders.send((dict(os.environ), target, args))
        return process

    spares = [spare(), spare()]
    multiprocessing.Process = take
