"""scikit-learn's metadata routing: what a search passes on to its splitter and its scorer."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, MethodMapping, get_routing_for_object

Metadata = dict[str, Any]


def router(model: Any) -> MetadataRouter:
    requests = get_routing_for_object(model.scoring)
    if _silent_on_weights(requests):  # scikit-learn would refuse them, but `routed` has a default
        requests.score.add_request(param="sample_weight", alias=False)
    splitting = MethodMapping().add(caller="fit", callee="split")
    scoring = MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
    own = MetadataRouter(owner=model).add_self_request(model)
    return own.add(splitter=model.cv, method_mapping=splitting).add(scorer=requests, method_mapping=scoring)


def routed(model: Any, method: str, named: Metadata, others: Metadata) -> tuple[Metadata, Metadata]:
    """The keyword arguments for the splitter and for the scorer, from a method's named arguments and its `others`.

    Unless they ask otherwise, the splitter gets the groups and the scorer gets the weights.
    """
    groups = {"groups": named.get("groups")}
    weights = {} if named["sample_weight"] is None else {"sample_weight": named["sample_weight"]}
    if not get_config()["enable_metadata_routing"]:
        if others:
            raise TypeError(
                f"{method} got an unexpected argument, {min(others)!r}. To pass it on to cv or scoring, call "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return groups, weights
    routing = router(model)
    routing.validate_metadata(method=method, params=others)
    asked = routing.route_params(caller=method, params=named | others)
    weights = weights if _silent_on_weights(get_routing_for_object(model.scoring)) else {}
    return groups | asked.splitter.get("split", {}), weights | asked.scorer.score


def _silent_on_weights(requests: MetadataRequest) -> bool:
    return requests.score.requests.get("sample_weight") is None
