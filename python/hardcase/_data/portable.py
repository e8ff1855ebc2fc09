"""How an estimator joins `hardcase.save` and `hardcase.load`."""

from typing import Any, ClassVar, NoReturn


class Portable:
    """A mixin for an estimator whose fitted state is one model of the core.

    Its parameters, `classes_`, `n_features_in_`, `feature_names_in_` and `schema_` are saved and restored for it.
    """

    #: The Rust model's `Portable::KIND`, as "module.name". A file written by Rust loads as the first classifier, or
    #: regressor, of that kind in `hardcase.<module>.__all__`.
    _model_kind: ClassVar[str]

    def _to_model(self) -> tuple[Any, dict[str, Any]]:
        """The core's model, and whatever else `_from_model` needs: numbers, strings, arrays and containers of them.

        Call `refuse_to_save` if this fit has no portable form.
        """
        raise NotImplementedError

    def _from_model(self, file: bytes, extras: dict[str, Any] | None) -> None:
        """Become fitted, from bytes that the class of the core's model takes as its one argument.

        `extras` is None if Rust wrote the file. The parameters are then the defaults, so set those that the model
        knows.
        """
        raise NotImplementedError


def refuse_to_save(what: str) -> NoReturn:
    raise TypeError(
        f"{what} cannot go in a model file, which holds hardcase's trees, forests, boosted trees, SVMs and kNN "
        "classifiers, and no code. Use pickle instead."
    )
