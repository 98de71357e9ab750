"""Watching a fit: the progress bar, and scikit-learn's callbacks, which are experimental there."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sklearn.callback import CallbackSupportMixin, with_callbacks

from .._data.blocks import Array
from .._descent.fitting import Observer

__all__ = ["CallbackSupportMixin", "observing", "with_callbacks"]


@contextmanager
def observing(
    estimator: Any, attributes: Callable[[Array], dict[str, Any]], **data: Any
) -> Iterator[Observer | None]:
    """An observer for the epochs of a fit, or None if nobody is watching.

    `attributes` turns parameters into the fitted attributes that `predict` needs. `data` is the
    X, y and metadata to show to callbacks.
    """
    has_callbacks = hasattr(estimator, "_skl_callbacks")
    if not (has_callbacks or estimator.verbose):
        yield None
        return

    with ExitStack() as stack:
        bar = context = None
        if estimator.verbose:
            from tqdm.auto import tqdm

            bar = stack.enter_context(tqdm(total=estimator.max_iter, unit=" epochs"))
        if has_callbacks:
            context = estimator._init_callback_context(max_subtasks=estimator.max_iter)
            context.call_on_fit_task_begin(estimator=estimator, **data)

        def observe(cost: float, params: Callable[[], Array]) -> bool:
            if bar is not None:
                bar.set_postfix_str(f"cost={cost:.6g}", refresh=False)
                bar.update()
            if context is None:
                return False
            epoch = context.subcontext(task_name="epoch")
            epoch.call_on_fit_task_begin(estimator=estimator, **data)
            return epoch.call_on_fit_task_end(
                estimator=estimator, reconstruction_attributes=lambda: attributes(params()), **data
            )

        yield observe
        if context is not None:
            context.call_on_fit_task_end(estimator=estimator, reconstruction_attributes={}, **data)
