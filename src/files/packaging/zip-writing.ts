import { Readable } from "node:stream";
import yazl from "yazl";

/** No member carries the time of writing, so the same content always gives the same bytes. */
const ENTRY = { mtime: new Date(2000, 0, 1), forceDosTimestamp: true, compressionLevel: 3 };

/** The bytes of a zip whose last member is `blocks`, under `name`. The `small` members precede it. */
export async function* zipped(
  blocks: AsyncIterable<Uint8Array>,
  name: string,
  small: readonly (readonly [name: string, content: Buffer])[] = [],
): AsyncGenerator<Uint8Array> {
  const zip = new yazl.ZipFile();
  // It is a PassThrough, which the declarations give a narrower type.
  const output = zip.outputStream as Readable;
  const member = Readable.from(blocks, { objectMode: false });
  for (const source of [zip, member]) source.on("error", (error: Error) => output.destroy(error));
  for (const [each, content] of small) zip.addBuffer(content, each, ENTRY);
  zip.addReadStream(member, name, ENTRY);
  zip.end();
  try {
    yield* output;
  } finally {
    member.destroy();
  }
}
