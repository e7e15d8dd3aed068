"""Protobuf classes from field numbers alone, so that no tracker's package is needed."""

from collections.abc import Callable, Mapping
from typing import Any

# For each message, each field's number and type. A leading `*` marks a repeated field.
Layouts = Mapping[str, Mapping[str, tuple[int, str]]]


def message_classes(layouts: Layouts) -> Callable[[str], Any]:
    """Returns a function that gives a message's class by its name."""
    # Imported here, so that runs with no such file do not wait for it.
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="rlwatch.proto")
    for message_name, fields in layouts.items():
        message = file.message_type.add(name=message_name)
        for name, (number, kind) in fields.items():
            label = field.LABEL_REPEATED if name.startswith("*") else field.LABEL_OPTIONAL
            added = message.field.add(name=name.lstrip("*"), number=number, label=label)
            if kind in layouts:
                added.type = field.TYPE_MESSAGE
                added.type_name = f".{kind}"
            else:
                added.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
