"""Conversion of beliefs and entries to response structs."""

from typing import TypedDict

import msgspec
from msgspec.structs import replace

from beliefdb.chain.entry import HashedEntry
from beliefdb.chain.head import Head
from beliefdb.chain.metadata import Metadata
from beliefdb.chain.payload import Texts, parse_texts
from beliefdb.ledger.imports.origins import serialize_origin
from beliefdb.schemas.field_types import JsonObject
from beliefdb.schemas.responses import BeliefResponse, Entry
from beliefdb.stats.analysis.estimates import EstimateOptions, compute_estimates
from beliefdb.stats.families import PosteriorSummary
from beliefdb.stats.numerics import exact_sums
from beliefdb.store.rows import Record


class StateFields(TypedDict):
    """The fields of a response that hold a belief's state."""

    totals: JsonObject
    posterior: JsonObject
    proper: bool
    categories_omitted: int


def to_json_object(struct: msgspec.Struct) -> JsonObject:
    """Convert a family's prior, posterior or known constants to builtin types, numpy values included."""
    json_object: JsonObject = msgspec.to_builtins(struct, enc_hook=lambda value: value.tolist())
    return json_object


def serialize_state(summary: PosteriorSummary) -> StateFields:
    """Return the totals and the posterior of `summary` as response fields."""
    return {
        "totals": summary.totals,
        "posterior": to_json_object(summary.posterior),
        "proper": summary.proper,
        "categories_omitted": summary.categories_omitted,
    }


def serialize_belief(
    head: Head, texts: Texts, options: EstimateOptions, applied_view: JsonObject | None
) -> BeliefResponse:
    """Return the belief at `head`, with its estimates."""
    family = head.model.family
    summary = family.summarize_posterior(head.model.prior, head.totals, options.parameter)
    return BeliefResponse(
        name=head.name,
        version=head.version,
        hash=head.hash,
        recorded_at=head.recorded_at,
        view=applied_view,
        family=family.name,
        description=texts.description,
        rationale=texts.rationale,
        labels=head.metadata.labels,
        display=head.metadata.display,
        alert=head.metadata.outline.alert,
        archived=head.archived,
        known=to_json_object(family.known),
        prior=to_json_object(summary.prior),
        level=options.level,
        **serialize_state(summary),
        **compute_estimates(head.model, head.totals, summary, options.level, options.include),
    )


def serialize_entry(hashed_entry: HashedEntry, record: Record, head: Head, options: EstimateOptions) -> Entry:
    """Return a history entry. `head` must be the belief's state at that entry."""
    stored_entry = hashed_entry.entry
    family = head.model.family
    texts = parse_texts(record.texts)
    summary = family.summarize_posterior(head.model.prior, head.totals, options.parameter)
    statistics = None
    if stored_entry.statistics is not None:
        statistics = family.format_statistics(exact_sums.decode_statistics(stored_entry.statistics))
    entry = Entry(
        version=stored_entry.version,
        kind=stored_entry.kind,
        recorded_at=stored_entry.recorded_at,
        observed_at=stored_entry.get_observation_time(),
        actor=stored_entry.actor,
        key=stored_entry.key,
        revision=stored_entry.revision,
        note=texts.note,
        origin=serialize_origin(stored_entry),
        statistics=statistics,
        retracted_by=record.retracted_by,
        redacted_by=record.redacted_by,
        previous_hash=stored_entry.previous_hash,
        hash=hashed_entry.hash,
        **serialize_state(summary),
    )
    if stored_entry.kind in ("create", "revise_prior"):
        entry = replace(entry, prior=to_json_object(summary.prior))
    if stored_entry.kind == "create":
        entry = replace(
            entry,
            family=family.name,
            known=to_json_object(family.known),
            description=texts.description,
            rationale=texts.rationale,
        ).with_explicit_nulls("description", "rationale")
    elif stored_entry.kind != "observe":
        entry = replace(
            entry, reason=texts.reason, retracts=stored_entry.retracts, redacts=stored_entry.redacts
        ).with_explicit_nulls("reason", "retracts", "redacts")
    if stored_entry.metadata is not None:
        entry = _add_metadata(entry, head.metadata, texts)
    if options.include - {"surprise", "batch"}:
        estimates = compute_estimates(head.model, head.totals, summary, options.level, options.include)
        entry = replace(entry, **estimates)
    return entry


def _add_metadata(entry: Entry, metadata: Metadata, texts: Texts) -> Entry:
    """Return `entry` with the `metadata` in effect after it, and with the description if it sets that."""
    entry = replace(entry, labels=metadata.labels, display=metadata.display, alert=metadata.outline.alert)
    if metadata.outline.description == entry.version:
        entry = replace(entry, description=texts.description).with_explicit_nulls("description")
    return entry.with_explicit_nulls("alert")
