"""The program that `lossless_jpeg` starts. It answers until its input closes or a stream is bad."""

import io
import os
import pickle
import re
import sys
import tempfile

import numpy as np
from pydicom.pixels.decoders.base import get_decoder
from pydicom.uid import UID

# Sound files bring other messages, as when GDCM tries its decoder for another bit depth first.
_DAMAGE = re.compile(rb"Corrupt JPEG|Premature end|Invalid (SOS|lossless)")


def main() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold the image
    with os.fdopen(os.dup(1), "wb") as replies, tempfile.TemporaryFile(buffering=0) as printed:
        for stream in (1, 2):
            os.dup2(printed.fileno(), stream)
        while True:
            syntax, encoded, options = pickle.load(sys.stdin.buffer)
            decoder = get_decoder(UID(syntax))
            pixels, _ = decoder.as_array(encoded, decoding_plugin="gdcm", **options)
            printed.seek(0)
            if _DAMAGE.search(printed.read()):
                return
            printed.seek(0)
            printed.truncate()
            np.save(reply := io.BytesIO(), pixels)
            replies.write(reply.tell().to_bytes(8))
            replies.write(reply.getbuffer())
            replies.flush()


if __name__ == "__main__":
    main()
