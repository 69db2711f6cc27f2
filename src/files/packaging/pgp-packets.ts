import { ReadableStream } from "node:stream/web";
import { createInflate, createInflateRaw } from "node:zlib";
import * as openpgp from "openpgp";
import { outputOf } from "../input/gzip-members.ts";

const { compression, literal, packet } = openpgp.enums;

const TEXT_FORMATS: readonly number[] = [literal.text, literal.utf8, literal.mime];
const ENCRYPTED = [
  packet.symmetricallyEncryptedData,
  packet.symEncryptedIntegrityProtectedData,
  packet.aeadEncryptedData,
];

type PacketClasses = openpgp.Config["additionalAllowedPackets"];

/** What the packets of one message have shown, and the classes that the library is to read them with. */
export interface PacketWatch {
  /** Whether the sender has marked the content as text, whose lines PGP ends in CR LF. */
  isText: boolean;
  readonly outside: PacketClasses;
  /** For what has been decrypted. */
  readonly inside: PacketClasses;
}

/** Something follows the content of a message. */
export class SurplusError extends Error {}

/**
 * Stands in for the packets that are streamed. The library's own do not tell whether the content is text, inflate
 * without backpressure, pass over what follows compressed data, and wait for ever if a decrypted one cannot be parsed.
 * So each error goes straight to `fail`.
 */
export function watchPackets(fail: (error: unknown) => never): PacketWatch {
  // The library checks the order only of its own packets.
  let [literals, compressions] = [0, 0];

  class Literal extends openpgp.LiteralDataPacket {
    override async read(body: unknown): Promise<void> {
      if (++literals > 1) fail(new SurplusError());
      const [format, rest] = await splitFirst(body).catch(fail);
      watch.isText = TEXT_FORMATS.includes(format);
      return super.read(joinFirst(format, rest)).catch(fail);
    }
  }

  class Compressed extends openpgp.CompressedDataPacket {
    override async read(body: unknown, config?: openpgp.Config): Promise<void> {
      if (literals > 0 || ++compressions > 1) fail(new SurplusError());
      const [algorithm, rest] = await splitFirst(body).catch(fail);
      const create = INFLATERS.get(algorithm);
      const plain = create ? joinFirst(compression.uncompressed, inflate(rest, create)) : joinFirst(algorithm, rest);
      // Its declaration lacks the second parameter.
      const read: (body: Uint8Array, config?: openpgp.Config) => Promise<void> = super.read.bind(this);
      return read(plain, config).catch(fail);
    }
  }

  const refusing = (tag: openpgp.enums.packet): PacketClasses[number] =>
    class {
      static readonly tag = tag;
      readonly read = (): never => fail(new Error("there is encrypted data within its encrypted data"));
    };

  async function* inflate(blocks: AsyncIterable<Uint8Array>, create: typeof createInflate): AsyncGenerator<Buffer> {
    const inflater = create({ chunkSize: 128 * 1024 });
    try {
      let given = 0;
      for await (const block of blocks) {
        yield* outputOf(inflater, block);
        if (inflater.bytesWritten < (given += block.length)) throw new SurplusError();
      }
      yield* inflater.end();
    } catch (error) {
      fail(error);
    } finally {
      inflater.destroy();
    }
  }

  const outside = [Literal, Compressed];
  const watch: PacketWatch = { isText: false, outside, inside: [...outside, ...ENCRYPTED.map(refusing)] };
  return watch;
}

const INFLATERS = new Map<number, typeof createInflate>([
  [compression.zip, createInflateRaw],
  [compression.zlib, createInflate],
]);

/** The first byte of a packet's body, which says how to read the rest. The library gives a body as some kind of stream. */
async function splitFirst(body: unknown): Promise<[number, AsyncIterable<Uint8Array>]> {
  const reader = (body as ReadableStream<Uint8Array>).getReader();
  let first = await reader.read();
  while (first.value?.length === 0) first = await reader.read();
  const { value } = first;
  if (value?.[0] === undefined) throw new Error("a packet is empty");
  const rest = async function* (): AsyncGenerator<Uint8Array> {
    yield value.subarray(1);
    for (let next; !(next = await reader.read()).done;) yield next.value;
  };
  return [value[0], rest()];
}

/** The library takes a stream wherever it declares a packet's bytes. */
function joinFirst(first: number, rest: AsyncIterable<Uint8Array>): Uint8Array {
  const body = async function* (): AsyncGenerator<Uint8Array> {
    yield Uint8Array.of(first);
    for await (const block of rest) if (block.length > 0) yield block;
  };
  return ReadableStream.from(body()) as unknown as Uint8Array;
}

/**
 * Resolves once the packets that follow a message's content are read, which is when its integrity is checked. The
 * library would wait for the layers of a message in turn, and so for ever for one that is held up by an error in the next.
 */
export async function readToEnd(layers: readonly openpgp.Message<never>[]): Promise<void> {
  const drain = async (list: object): Promise<void> => {
    const { stream } = list as { stream: ReadableStream | null };
    // A message with no integrity check is decrypted whole, and its packets are then a list.
    if (stream === null || Array.isArray(stream)) return;
    for (const reader = stream.getReader(); !(await reader.read()).done;);
  };
  await Promise.all([...new Set(layers.map(({ packets }) => packets))].map(drain));
}
