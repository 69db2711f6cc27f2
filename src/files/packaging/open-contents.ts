import { hash } from "node:crypto";
import { inputsOf } from "../../domain/inputs.ts";
import type { StepScope } from "../../domain/scope.ts";
import type { Batch } from "../../item/item-reader.ts";
import { after, closeAfter, closeOnError, type Awaitable } from "../../runtime/awaitable.ts";
import { Digest, digestOf } from "../../stores/digest.ts";
import type { FilePosition, InputFormat, OpenFormat } from "../input/file-reader.ts";
import { consumedInputChanged } from "../input/input-errors.ts";
import { InputFile } from "../input/input-file.ts";
import { openFormat } from "../input/open-format.ts";
import { unpack, type Content, type UnpackOptions } from "./unpacking.ts";

/** It is all of the content, and none of it of the stored bytes, so a file may be mended and packaged anew. */
interface ContentsState {
  /** How many members are read to their end. */
  readonly done: number;
  /** One hash of their names and bytes, and of the next one's name. */
  readonly members: string;
  readonly current: FilePosition;
}

interface Setup<Item> extends UnpackOptions {
  readonly format: InputFormat<Item, unknown>;
  readonly bufferSize: number | undefined;
}

interface OpenContent<Item> {
  readonly file: InputFile;
  readonly records: OpenFormat<Item, unknown>;
  close(): Promise<void>;
}

/** Reads the files that `stored` holds one after another, each as a file of its own, with its own header. */
export async function openContents<Item>(
  stored: InputFile,
  state: unknown,
  setup: Setup<Item>,
  scope: StepScope,
): Promise<OpenFormat<Item, ContentsState>> {
  return closeOnError(await unpack(stored, setup, scope.signal), async (unpacked) => {
    const { contents } = unpacked;
    const hashes = hashesOf(contents);
    const start = state as ContentsState | undefined;
    let done = start?.done ?? 0;
    if (state !== undefined && (!contents[done] || start?.members !== hashes[done])) {
      throw consumedInputChanged(`${stored.path} has changed in the members that were read, or in their names.`);
    }
    const fileOf = async (at: number): Promise<Omit<OpenContent<Item>, "records">> => {
      const { path, open } = contents[at] as Content;
      return closeOnError(await open(setup.format.randomAccess === true), async (bytes) => {
        const file = await InputFile.over(path, bytes, { bufferSize: setup.bufferSize });
        return { file, close: () => closeAfter(bytes, () => file.close()) };
      });
    };
    const openAt = async (at: number, position?: FilePosition): Promise<OpenContent<Item>> =>
      closeOnError(await fileOf(at), async (opened) => {
        const records = await openFormat(opened.file, setup.format, position, scope);
        return {
          file: opened.file,
          records,
          close: () => closeAfter(opened, () => records.close?.()) as Promise<void>,
        };
      });
    // Names and order are left out. The other members count, or one that is the same each day would pass for a repeat.
    await inputsOf(scope)?.unpack(stored.place, async () => {
      const digests = [...unpacked.others];
      for (const at of contents.keys()) {
        digests.push(
          await closeAfter(await fileOf(at), ({ file }) => digestOf(file.consumeBlocks(scope.signal), new Digest())),
        );
      }
      return hash("sha256", digests.sort().join());
    });
    let current = await openAt(done, start?.current);

    const readCurrent = (limit: number): Awaitable<Batch<Item> | null> => {
      const { file, records } = current;
      const { offset } = file;
      return after(records.read(limit), (batch) => batch && { ...batch, bytes: batch.bytes ?? file.offset - offset });
    };
    const readNext = async (limit: number): Promise<Batch<Item> | null> => {
      // A gzip inside has a checksum of its own at its end.
      await current.file.consumeTo(Infinity, scope.signal);
      if (done + 1 === contents.length) return null;
      const ended = current;
      current = await openAt(done + 1);
      done++;
      await ended.close();
      return (await readCurrent(limit)) ?? readNext(limit);
    };
    return {
      read: (limit) => after(readCurrent(limit), (batch) => batch ?? readNext(limit)),
      state: () => ({
        done,
        members: hashes[done] as string,
        current: { ...current.file.position(), state: current.records.state() },
      }),
      progress: () => (done + (current.records.progress?.() ?? current.file.progress())) / contents.length,
      withContent: async (work) => closeAfter(await fileOf(done), ({ file }) => work(file)),
      close: () => closeAfter(unpacked, () => current.close()),
    };
  });
}

function hashesOf(contents: readonly Content[]): string[] {
  let earlier = "";
  return contents.map(({ name }, at) => {
    const text = JSON.stringify([earlier, contents[at - 1]?.digest, name]);
    return (earlier = hash("sha256", text, "base64url").slice(0, 22));
  });
}
