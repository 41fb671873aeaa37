"""Decodes push requests with Google's protobuf library, and refuses what a server would.

OTLP is read by OpenTelemetry's own generated classes. Each line of the input is a protocol and a
body in hex, and each line of the output is a list of profiles, or an error, in JSON.
"""
import gzip
import json
import re
import sys
import uuid

from google.protobuf import descriptor_pb2, message_factory, unknown_fields
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2

# From Pyroscope's push.proto and types.proto, and pprof's profile.proto. * is repeated.
MESSAGES = {
    "PushRequest": "series 1 *Series",
    "Series": "labels 1 *LabelPair, samples 2 *RawSample",
    "LabelPair": "name 1 string, value 2 string",
    "RawSample": "raw_profile 1 bytes, ID 2 string",
    "Profile": "sample_type 1 *ValueType, sample 2 *Sample, mapping 3 *bytes, location 4 *Location,"
               "function 5 *Function, string_table 6 *string, time_nanos 9 int64,"
               "duration_nanos 10 int64, period_type 11 ValueType, period 12 int64",
    "ValueType": "type 1 int64, unit 2 int64",
    "Sample": "location_id 1 *uint64, value 2 *int64, label 3 *bytes",
    "Location": "id 1 uint64, mapping_id 2 uint64, line 4 *Line",
    "Line": "function_id 1 uint64, line 2 int64",
    "Function": "id 1 uint64, name 2 int64, filename 4 int64",
}


def build_classes():
    file = descriptor_pb2.FileDescriptorProto(name="push.proto", syntax="proto3")
    for message, fields in MESSAGES.items():
        described = file.message_type.add(name=message)
        for name, number, kind in map(str.split, fields.split(",")):
            field = described.field.add(name=name, number=int(number))
            field.label = field.LABEL_REPEATED if kind[0] == "*" else field.LABEL_OPTIONAL
            kind = kind.lstrip("*")
            if kind in MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, "." + kind
            else:
                field.type = getattr(field, "TYPE_" + kind.upper())
    return message_factory.GetMessages([file])


CLASSES = build_classes()


def parse(kind, body):
    """A field under a wrong number is dropped in silence by servers, but not here."""
    def check(message):
        assert not len(unknown_fields.UnknownFieldSet(message)), "unknown field"
        for field, value in message.ListFields():
            if field.message_type:
                for item in [value] if hasattr(value, "ListFields") else value:
                    check(item)
    message = kind.FromString(body)
    check(message)
    return message


def pyroscope(body):
    for series in parse(CLASSES["PushRequest"], body).series:
        labels = {label.name: label.value for label in series.labels}
        assert len(labels) == len(series.labels), "duplicate label name"
        assert all(re.fullmatch(r"[a-zA-Z_]\w*", name, re.A) for name in labels), "invalid label"
        assert labels.get("service_name"), "service name is not provided"
        for file in series.samples:
            plain = gzip.decompress(file.raw_profile)
            profile = parse(CLASSES["Profile"], plain)
            texts = profile.string_table
            assert texts[0] == "" and not any(sample.label for sample in profile.sample)
            names = {function.id: texts[function.name] for function in profile.function}
            frames = {location.id: [names[line.function_id] for line in location.line]
                      for location in profile.location}
            assert 0 not in names and 0 not in frames, "an id is 0"
            yield dict(
                labels=labels, size=len(plain), id=uuid.UUID(file.ID).hex,
                pprof=file.raw_profile.hex(), start=profile.time_nanos,
                duration=profile.duration_nanos, period=profile.period,
                type=":".join(texts[text] for kind in (*profile.sample_type, profile.period_type)
                              for text in (kind.type, kind.unit)),
                samples=[([frames[id] for id in sample.location_id], *sample.value)
                         for sample in profile.sample])


def otlp(body):
    if not body:
        return
    plain = gzip.decompress(body)
    request = parse(profiles_service_pb2.ExportProfilesServiceRequest, plain)
    tables = request.dictionary
    texts = tables.string_table
    for field in tables.DESCRIPTOR.fields:
        entries = [entry if isinstance(entry, str) else entry.SerializeToString()
                   for entry in getattr(tables, field.name)]
        assert not entries[0], f"{field.name} does not begin with the zero value"

    def attributes(owner):
        pairs = (tables.attribute_table[index] for index in owner.attribute_indices)
        return {texts[pair.key_strindex]: pair.value.string_value for pair in pairs}

    frames, details = [], {}
    for location in tables.location_table:
        mapping = tables.mapping_table[location.mapping_index]
        frames.append([])
        for line in location.lines:
            function = tables.function_table[line.function_index]
            frames[-1].append(texts[function.name_strindex])
            details[frames[-1][-1]] = [texts[function.filename_strindex], line.line,
                                       texts[mapping.filename_strindex],
                                       {**attributes(mapping), **attributes(location)}]
    for resource in request.resource_profiles:
        labels = {pair.key: pair.value.string_value for pair in resource.resource.attributes}
        assert len(labels) == len(resource.resource.attributes), "duplicate attribute"
        for profile in (profile for scope in resource.scope_profiles for profile in scope.profiles):
            assert len(profile.profile_id) == 16 and any(profile.profile_id), "invalid profile id"
            yield dict(
                labels=labels, size=len(plain), id=profile.profile_id.hex(), details=details,
                start=profile.time_unix_nano, duration=profile.duration_nano, period=profile.period,
                type=":".join(texts[text] for kind in (profile.sample_type, profile.period_type)
                              for text in (kind.type_strindex, kind.unit_strindex)),
                samples=[([frames[index] for index in
                           tables.stack_table[sample.stack_index].location_indices], *sample.values)
                         for sample in profile.samples])


for request_line in sys.stdin:
    protocol, _, digits = request_line.partition(" ")
    try:
        answer = list({"pyroscope": pyroscope, "otlp": otlp}[protocol](bytes.fromhex(digits)))
    except Exception as error:
        answer = repr(error)
    print(json.dumps(answer), flush=True)
