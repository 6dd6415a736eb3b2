"""Compares our onnx.proto, field by field, with the descriptors in the onnx package."""

import os
import subprocess
import unittest
from pathlib import Path

import tap
from google.protobuf import descriptor_pb2

import onnx


def our_messages():
    schema = Path(os.environ["SCHEMA"])
    command = [os.environ["PROTOC"], f"-I{schema.parent}", "--descriptor_set_out=set", schema]
    subprocess.run(command, check=True)
    return descriptor_pb2.FileDescriptorSet.FromString(Path("set").read_bytes()).file[0]


def facts(field):
    return (
        field.number,
        field.type,
        field.label,
        field.options.packed,
        field.type_name.split(".")[2:],
    )


def by_name(items):
    return {item.name: item for item in items}


class Schema(unittest.TestCase):
    def compare(self, ours, theirs):
        """Returns how many fields it compared."""
        fields = [field for field in ours.field if field.name != "own_opset"]
        count = len(fields)
        for field in fields:
            self.assertEqual(facts(field), facts(by_name(theirs.field)[field.name]), field.name)
        for enum in ours.enum_type:
            values = by_name(theirs.enum_type)[enum.name].value
            self.assertEqual(
                {value.name: value.number for value in enum.value},
                {value.name: value.number for value in values},
            )
        for nested in ours.nested_type:
            count += self.compare(nested, by_name(theirs.nested_type)[nested.name])
        return count

    def test_every_field_is_the_formats(self):
        theirs = {}
        for message in (onnx.ModelProto, onnx.SequenceProto):
            serialized = message.DESCRIPTOR.file.serialized_pb
            theirs |= by_name(
                descriptor_pb2.FileDescriptorProto.FromString(serialized).message_type
            )
        ours = our_messages()
        self.assertNotEqual(ours.package, "onnx")
        count = sum(self.compare(message, theirs[message.name]) for message in ours.message_type)
        self.assertGreater(count, 50)


if __name__ == "__main__":
    tap.main()
