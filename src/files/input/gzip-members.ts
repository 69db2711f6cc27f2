import { createGunzip, type Gunzip } from "node:zlib";

/**
 * The content of every member of a gzip file. zlib ends, with no error, at a zero byte after a member, as tapes and some
 * uploads leave them. So it is given one block at a time, and what it has not taken is looked at here.
 */
export async function* inflateMembers(blocks: AsyncIterable<Buffer>, chunkSize: number): AsyncGenerator<Buffer, void> {
  let gunzip: Gunzip | undefined = createGunzip({ chunkSize });
  try {
    for await (let rest of blocks) {
      while (rest.length > 0) {
        const start: number = gunzip ? 0 : rest.findIndex((byte) => byte !== 0);
        if (start < 0) break;
        gunzip ??= createGunzip({ chunkSize });
        const before: number = gunzip.bytesWritten;
        yield* outputOf(gunzip, rest.subarray(start));
        rest = rest.subarray(start + gunzip.bytesWritten - before);
        if (rest.length === 0) break;
        gunzip.destroy();
        gunzip = undefined;
      }
    }
    if (gunzip) yield* gunzip.end();
  } finally {
    gunzip?.destroy();
  }
}

/** Inflates no faster than the output is taken, since a block may grow a thousandfold. */
export async function* outputOf(gunzip: Gunzip, block: Uint8Array): AsyncGenerator<Buffer, void> {
  let isTaken = false;
  let wake = (): void => {};
  const onEvent = (): void => wake();
  gunzip.on("readable", onEvent).on("error", onEvent);
  gunzip.write(block, () => ((isTaken = true), wake()));
  for (;;) {
    if (gunzip.errored) throw gunzip.errored;
    const output = gunzip.read() as Buffer | null;
    if (output) yield output;
    else if (isTaken) break;
    else await new Promise<void>((resolve) => (wake = resolve));
  }
  gunzip.off("readable", onEvent).off("error", onEvent);
}
